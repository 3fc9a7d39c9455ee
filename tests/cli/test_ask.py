import io
import sys

import pexpect
import pytest
from commands import python_on_terminal, run_fixture  # noqa: F401
from small_policies import chained, untested


@pytest.fixture
def terminal(tmp_path):
    chained().save(tmp_path / "p")
    with python_on_terminal("-m", "pomdpcls", "ask", tmp_path / "p", TERM="dumb") as child:
        yield child


def status(child):
    child.expect(pexpect.EOF)
    assert "Traceback" not in child.before
    return child.process.wait()


def test_a_case_is_led_to_its_verdict_on_a_terminal_past_slips_and_second_thoughts(terminal):
    for shown, prompt, answer in [
        ("Order glucose, which costs 15.00 + 2.00 for blood.", "glucose: ", "back"),
        ("there is no result to take back", "glucose: ", "high"),
        ("'high' is not a number", "glucose: ", ""),
        ("Type each result", "glucose: ", "1,200"),
        ("may be 1.2 or 1200", "glucose: ", "120,5"),
        ("sick 50%, well 50%; spent so far 17.00", "smoker (no / yes): ", "yse"),
        ("none of the choices", "smoker (no / yes): ", " YES"),
        ("Order insulin, which costs 20.00.", "insulin: ", "Back"),
        ("spent so far 17.00", "smoker (no / yes): ", "unavailable"),
        ("spent so far 17.00", "insulin: ", "99"),
    ]:
        terminal.expect_exact(shown)
        terminal.expect_exact(prompt)
        terminal.sendline(answer)
    terminal.expect_exact("sick 89%, well 11%; spent so far 37.00")  # 0.8 against 0.1, and no second fee
    terminal.expect_exact("reached past missing results: smoker.")
    terminal.expect_exact("Verdict: sick")
    assert status(terminal) == 0


@pytest.mark.slow
@pytest.mark.parametrize(("keys", "expected"), [("\x03", 130), ("\x04", 2), ("quit\n", 0)])
def test_leaving_early_gives_no_verdict_and_no_traceback(terminal, keys, expected):
    terminal.expect_exact("glucose: ")
    terminal.send(keys)
    assert status(terminal) == expected
    assert "Verdict" not in terminal.before


def test_answers_can_be_piped_in(run, monkeypatch):
    chained().save("p")
    monkeypatch.setattr(sys, "stdin", io.StringIO("150\nno\n"))
    assert run("ask p").out.endswith("sick 70%, well 30%; spent so far 18.00\nVerdict: sick\n")


def test_a_policy_without_tests_asks_nothing(run):
    untested().save("p")
    assert run("ask p").out.endswith("Verdict: well\n")
