"""The page as a clinician uses it, in Chromium."""

import json
import re
from types import SimpleNamespace

import numpy as np
import pytest
from browser import FILL_IN, in_browser, opened, page_fixture  # noqa: F401
from panels import panel_cases, with_gaps, with_panels
from protocols import by_dialogue, joint, random_cases, random_protocol, written
from small_policies import alpha, chained, every_case
from test_exports import learned

from pomdpcls._policies.protocol import OTHERWISE, UNAVAILABLE, Figures, Protocol
from pomdpcls._policies.written.stepper import WrittenStepper
from pomdpcls._show.exports.page import page as page_of

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::pomdpcls.DataWarning")]


def press(page, name):
    page.get_by_role("button", name=name).press("Enter")


def give(page, **results):
    """Fill in the form and press Next. Return any complaint."""
    for name, result in results.items():
        field = page.get_by_label(re.compile(f"^{name}"))
        field.select_option(result) if name == "sex" else field.fill(result)
    press(page, "Next")
    return "".join(page.get_by_role("alert").all_inner_texts())


def test_the_page_says_of_a_verdict_what_ask_says_with_the_probability_of_predict(page, tmp_path):
    pairs = [learned(seed, solver, ())[:2] for seed, solver in enumerate(["tree", "score", "ao-star", "voi"])]
    pairs += [(with_panels("score"), with_gaps(panel_cases(25, 1)[0], 0.5))]
    pairs += [(chained(), every_case()), (alpha(), every_case())]
    pairs += [(written(tmp_path, *random_protocol(3)).with_cases(*random_cases(1)), random_cases(3)[0])]
    warned = 0
    for policy, cases in pairs:
        shown = in_browser(page, policy, cases := cases[-25:], tmp_path)
        for (heading, _, said), (_, case) in zip(shown, cases.iterrows(), strict=True):
            dialogue = by_dialogue(policy, case)
            cautions = [line for line in dialogue.cautions() if not line.startswith("Overridden")]
            if heading != "No verdict" and cautions:
                assert [line for line in said if not line.endswith("overridden.")] == cautions
                warned += 1
            elif heading != "No verdict" and policy.stepper.learned:
                for name, share in re.findall(r"(\w+) [<>]?(\d+)%", said[0]):
                    assert abs(int(share) - 100 * dialogue.probabilities[name]) <= 1
    assert warned > 40


def test_results_are_refused_questioned_marked_and_kept_for_correction(page, tmp_path):
    opened(page, joint(tmp_path, meanings=True, cases=True), tmp_path)
    assert "TSH (usual in past cases: 0.7 to 9.7 mU/L)" in page.locator("#now").inner_text()
    assert page.locator("option").all_inner_texts() == ["", "female", "male"]
    for _ in range(2):
        assert "TSH cannot be -9.7, only 0 to 600 mU/L" in give(page, TSH="-9.7", T4="100", sex="male")
    assert "0.009 for <0.01" in give(page, TSH="<0.01")
    assert "70 is far outside" in give(page, TSH="70")
    assert "12 mU/L is rare" in give(page, TSH="12")
    assert give(page) == "" and "A question about TSH was overridden" in page.locator("#now").inner_text()
    assert page.locator("#spent").inner_text().endswith("The wait costs 3.00, which makes 33.00 in all.")
    assert page.locator("#score").inner_text().startswith("Score: 3. A higher score speaks for ill.")
    page.emulate_media(media="print")
    record = page.locator("#record").inner_text()
    assert page.locator("#record").is_visible() and "Verdict: ill" in record and "sex: male" in record
    assert "Overridden: 12 mU/L is rare" in record
    page.emulate_media(media="screen")
    press(page, "Back")
    assert [page.get_by_label(name).input_value() for name in ("TSH", "T4", "sex")] == ["12", "100", "male"]
    give(page, TSH="-999")
    give(page, FTI="100")
    assert page.locator("#now").inner_text().startswith("The verdict was reached past missing results: TSH.")
    assert "verridden" not in page.locator("#case").inner_text()
    press(page, "New case")
    assert page.get_by_label("TSH").input_value() == ""


def test_a_bare_protocol_questions_what_its_own_numbers_make_unlikely(page, tmp_path):
    opened(page, joint(tmp_path), tmp_path)
    assert "-9.7 is negative" in give(page, TSH="-9.7", T4="100", sex="1")
    assert "Give sex" in give(page, TSH="9.7", sex="another number")
    assert "0.5 is none of the known results of sex" in give(page, **{"The number": "0.5"})
    assert give(page, **{"The number": "0"}) == ""
    assert page.locator("#now h2").inner_text() == "Order FTI"


def test_steps_are_numbered_and_every_link_leads_forward_to_the_step_that_it_names(page, tmp_path):
    for policy in (joint(tmp_path), chained()):
        opened(page, policy, tmp_path)
        cards = page.locator("article").evaluate_all(
            "cards => cards.map(c => [c.id, c.firstChild.textContent, "
            "[...c.querySelectorAll('a')].map(a => [a.hash, a.text])])"
        )
        assert any(links for *_, links in cards)
        for number, (anchor, title, links) in enumerate(cards, 1):
            assert (anchor, re.match(r"step (\d+)", title)[1]) == (f"step-{number}", str(number))
            for target, text in links:
                assert (to := int(target[6:])) > number and cards[to - 1][1].startswith(f"{text}:")
    page.locator("#now a").click()
    assert page.locator("article:target").get_attribute("id") == "step-1"


def test_a_double_tap_does_one_thing_and_a_reload_asks_first(page, tmp_path):
    page.set_viewport_size({"width": 360, "height": 740})
    opened(page, chained(), tmp_path)
    page.evaluate(
        "clicks = []; document.body.addEventListener('click', (e) => clicks.push(e.target.textContent))"
    )
    page.get_by_label("glucose").fill("90")
    page.get_by_role("button", name="Next").dblclick()
    assert page.evaluate("clicks") == ["Next"] and page.locator("#now h2").inner_text() == "Verdict: well"
    assert page.evaluate("localStorage.length + sessionStorage.length + document.cookie.length") == 0
    page.evaluate("window.print = () => {}")
    press(page, "Print the protocol")
    page.emulate_media(media="print")
    assert page.locator("#steps").is_visible() and not page.locator("#record").is_visible()
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    assert asked.value.type == "beforeunload"
    asked.value.dismiss()
    assert page.locator("#now h2").text_content() == "Verdict: well"


def test_json_says_what_its_columns_mean(tmp_path):
    joint(tmp_path, meanings=True, cases=True).export(tmp_path / "p.json")
    columns = {column["name"]: column for column in json.loads((tmp_path / "p.json").read_text())["columns"]}
    expected = {"unit": "mU/L", "range": [0, 600], "missing": [-999], "usual": [0.7, 9.7]}
    assert {key: columns["TSH"][key] for key in expected} == expected
    assert columns["sex"]["labels"] == [{"code": 0, "label": "female"}, {"code": 1, "label": "male"}]


def test_a_scores_probability_follows_its_total_from_the_last_step_that_had_a_result(page, tmp_path):
    policy, counts = joint(tmp_path), np.array([3.0, 9.0])
    steps = dict(policy.stepper.protocol.steps)
    doubling = Figures(np.array([0.2, 0.8]), None, {"total": np.log([2, 1])})
    steps["second"] = steps["second"]._replace(figures={OTHERWISE: doubling})
    steps["confirm"] = steps["confirm"]._replace(figures={UNAVAILABLE: Figures(np.array([0.1, 0.9]), counts)})
    stepper = WrittenStepper(policy.stepper.tariff, policy.stepper.fallback, Protocol(steps))
    source = SimpleNamespace(learned=True, informed=True, tariff=stepper.tariff)
    (tmp_path / "p.html").write_text(page_of(source, stepper, [], "p"), encoding="utf-8")
    page.goto((tmp_path / "p.html").as_uri())
    cases = [[["TSH", "9"], ["T4", t4], ["sex", "0"], ["FTI", None]] for t4 in ("60", None)]
    assert [said[1] for *_, said in page.evaluate(FILL_IN, cases)] == [
        "Probability, by the model: ill 67%, well 33%.",  # odds of 1 to 4, doubled three times
        "Probability, by the model: well 90%, ill 10%.",
    ]
