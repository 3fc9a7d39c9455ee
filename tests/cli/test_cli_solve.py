import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import typer
from pexpect.fdpexpect import fdspawn
from pomdps import TIGER_VALUE, tiger, tree_value
from typer.testing import CliRunner

from pomdpcls._base.errors import InputError
from pomdpcls._cli.solve import solve
from pomdpcls.models import rock_sample
from pomdpcls.solvers._points.general.policy import AlphaVectors


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")})
    tiger().write("tiger.pomdp")
    tiger(1, values="cost").write("endless.pomdp")
    app = typer.Typer()
    app.command()(solve)
    return lambda line: CliRunner().invoke(app, line, catch_exceptions=False).stdout


def test_the_saved_policy_graph_earns_the_printed_lower_bound(run):
    result = json.loads(run("tiger.pomdp --json --alpha t.alpha --pg t.pg"))
    assert (result["lower"], result["upper"]) == pytest.approx((TIGER_VALUE, TIGER_VALUE), abs=1e-3)
    model, policy, graph = tiger(), AlphaVectors.read("t.alpha"), np.loadtxt("t.pg", int)
    assert result["vectors"] == len(policy.vectors) == len(graph) and result["seconds"] > 0
    assert policy.value(model.start) == result["lower"]
    flow = np.zeros((len(graph), 2, len(graph), 2))
    for node, action, *following in graph:
        for seen, successor in enumerate(following):
            flow[node, :, successor] += (
                model.transitions[action].toarray() * model.observations[action, :, seen]
            )
    system = np.eye(2 * len(graph)) - 0.95 * flow.reshape(2 * len(graph), -1)
    earned = np.linalg.solve(system, model.rewards[graph[:, 1]].ravel())
    np.testing.assert_allclose(earned.reshape(-1, 2), policy.vectors, atol=1e-3)


@pytest.mark.slow
def test_a_cost_model_with_a_horizon_is_reported_in_costs(run):
    assert f"costs at most {-tree_value(tiger(1), 3):.7g}," in run("endless.pomdp --horizon 3")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("endless.pomdp", "--horizon"),
        ("absent.pomdp", "absent.pomdp: cannot read"),
        ("tiger.pomdp --alpha tiger.pomdp", "is an input"),
        ("tiger.pomdp --alpha t --pg t", "different files"),
        ("tiger.pomdp --horizon 3 --pg t.pg", "no policy graph"),
    ],
)
def test_a_mistake_is_refused_before_solving(run, line, message):
    with pytest.raises(InputError, match=message):
        run(line)


@pytest.mark.slow
def test_a_terminal_shows_progress_and_ctrl_c_saves_the_best_policy_and_the_compiled_code(run, tmp_path):
    model = rock_sample(4, [(0, 0), (1, 2), (2, 1), (3, 3)])  # too large for the host, and slow to settle
    model.write("hard.pomdp")
    script = "import typer; from pomdpcls._cli.solve import solve; typer.run(solve)"
    arguments = ["-c", script, "hard.pomdp", "--precision", "0", "--alpha", "best.alpha"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_COMP")}
    screen, terminal = os.openpty()  # and not pexpect.spawn, which would fork a process that runs JAX
    streams = {"stdout": terminal, "stderr": terminal}
    with subprocess.Popen(
        [sys.executable, *arguments], env=environment | {"TERM": "xterm"}, **streams
    ) as child:
        shown = fdspawn(screen, timeout=90)
        shown.expect(r"between \S+ and \S+, ([2-9]\d\d|\d,\d{3}) vectors")  # it starts with 162
        child.send_signal(signal.SIGINT)
        shown.expect(r"(?s)Interrupted after .* earns at least (\S+),")
    printed = float(shown.match[1])
    shown.close()
    os.close(terminal)
    assert child.returncode == 0
    assert AlphaVectors.read("best.alpha").value(model.start) == pytest.approx(printed)
    assert sys.platform != "linux" or any((tmp_path / "cache/pomdpcls/jax").glob("*sweep*"))
