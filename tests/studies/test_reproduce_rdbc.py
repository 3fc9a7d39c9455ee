import pandas as pd
import pytest
from matplotlib.image import imread

from pomdpcls._base.errors import InputError
from pomdpcls._studies.reproduce import rdbc


@pytest.mark.slow
def test_the_papers_naive_bayes_repeats_tests_and_planning_repeats_away_does_not(tmp_path, monkeypatch):
    curves = ("paper, states (1, 1)", "naive-bayes, no repeats")
    monkeypatch.setattr(rdbc, "CURVES", {curve: rdbc.CURVES[curve] for curve in curves})
    summary = rdbc.reproduce_rdbc(tmp_path, quick=True).set_index(["curve", "error_cost"])
    paper, planned = (summary.loc[curve] for curve in curves)
    assert paper.loc[200, "repetition"] > 0.5 and not planned["repetition"].any()
    assert planned.loc[200, "total_cost"] < paper.loc[200, "total_cost"]
    runs = pd.read_csv(tmp_path / "runs.csv")
    assert len(runs) == 2 * 2 * 3
    expected = runs["test_cost"] - 50 * runs["accuracy"] + runs["error_cost"] * (1 - runs["accuracy"])
    assert runs["total_cost"].tolist() == pytest.approx(expected.tolist())
    assert [imread(file).std() > 0 for file in tmp_path.glob("figure_*.png")] == [True] * 3


def test_a_folder_that_cannot_be_made_is_refused_before_any_run(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot write"):
        rdbc.reproduce_rdbc(tmp_path / "file")
