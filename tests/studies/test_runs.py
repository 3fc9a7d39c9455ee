import os
import signal

import pytest
from commands import interrupting

from pomdpcls import InputError, Runner, compare, data
from pomdpcls.solvers._trees.aostar.best_first import BestFirst

PIMA = data.load("pima")


def figures(runner):
    return compare(*PIMA, ["voi-l", "norton"], splits=8, runner=runner).runs.drop(columns="seconds")


@pytest.fixture(scope="module")
def local():
    return figures(Runner())


@pytest.mark.slow
def test_parallel_results_equal_serial_ones(local):
    assert figures(Runner(jobs=2)).equals(local)


@pytest.mark.slow
def test_a_killed_comparison_resumes_where_it_stopped(local, tmp_path):
    def kill(done, total):
        if done == 11:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        figures(Runner(folder=tmp_path, progress=kill))
    next(tmp_path.iterdir()).write_text('{"figures": ')
    reports = []
    assert figures(Runner(folder=tmp_path, progress=lambda done, total: reports.append(done))).equals(local)
    assert reports == list(range(10, 33))


def test_kept_runs_are_not_reused_for_other_inputs(tmp_path):
    runner = Runner(folder=tmp_path)
    assert [runner.map(pow, [(2, power)]) for power in (3, 4, 3)] == [[8], [16], [8]]


@pytest.mark.slow
def test_a_cluster_gives_the_local_results_even_if_a_worker_is_killed(local):
    distributed = pytest.importorskip("distributed")
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        victims = [next(iter(cluster.workers.values())).pid]

        def kill(done, total):
            if done == 3:
                os.kill(victims.pop(), signal.SIGKILL)

        assert figures(Runner(scheduler=cluster.scheduler_address, progress=kill)).equals(local)
        assert not victims


def test_a_malformed_scheduler_address_is_named():
    pytest.importorskip("distributed")
    with pytest.raises(InputError, match="cannot reach the Dask scheduler"):
        Runner(scheduler="tcp://127.0.0.1:port").map(pow, [(2, 3)])


def test_ctrl_c_inside_a_solver_stops_the_comparison_and_keeps_no_half_result(tmp_path, monkeypatch):
    monkeypatch.setattr(BestFirst, "advance", interrupting(BestFirst.advance))
    with pytest.raises(KeyboardInterrupt):
        compare(*PIMA, ["sp"], splits=1, runner=Runner(folder=tmp_path))
    assert not list(tmp_path.iterdir())
