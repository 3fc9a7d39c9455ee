"""The two promises, against what each release recorded in tests/samples."""

import json
import os
from functools import cache
from unittest import mock

import pinning
import pytest
from commands import python
from pinning import NEW, PLAIN, READERS, SAMPLES, X, Y, behaviour
from sklearn.base import clone

from pomdpcls import Cases, CostSpec

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
RELEASES = sorted(folder.name for folder in SAMPLES.iterdir() if folder.is_dir())


@cache
def recorded(release, name):
    return json.loads((SAMPLES / release / f"{name}.json").read_text())


def opened(release, name):
    file = SAMPLES / release / name
    return READERS[file.suffix](file)


def assert_kept(then, now):
    """Numbers agree to rounding, and a table may have gained keys."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_kept(value, now[key])
    elif isinstance(then, list):
        for pair in zip(then, now, strict=True):
            assert_kept(*pair)
    else:
        assert now == (pytest.approx(then, rel=1e-9, abs=1e-12) if isinstance(then, float) else then)


@pytest.mark.parametrize(
    ("release", "name"), [(release, name) for release in RELEASES for name in recorded(release, "behaviour")]
)
def test_what_was_stored_opens_and_behaves_as_it_did(release, name):
    assert_kept(recorded(release, "behaviour")[name], behaviour(opened(release, name)))


@pytest.mark.parametrize("release", RELEASES)
def test_a_stored_estimator_can_be_cross_validated_replanned_and_cloned(release):
    stored = opened(release, "ao-star.pickle.xz")
    fresh = clone(stored).fit(X[:300], Y[:300])
    assert stored.cv_cost_ == fresh.cv_cost_ > 0
    cheaper = CostSpec({"glucose": 1, "age": 1}, PLAIN.outcomes)
    assert stored.replan(cheaper).diagnose(NEW).equals(fresh.replan(cheaper).diagnose(NEW))


@pytest.mark.parametrize("release", RELEASES)
def test_stored_models_refit_and_stored_solvers_solve(release):
    _, counts, smoothed, _ = opened(release, "models.pickle.xz")
    assert len(smoothed.fit(Cases.from_table(X, Y, PLAIN)).cases_) == pytest.approx(300, abs=2)
    for solver in opened(release, "solvers.pickle.xz")[:2]:
        assert solver.solve(counts, PLAIN).policy.evaluate(X, Y).accuracy > 0.6


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_a_pickle_opens_in_a_process_that_has_imported_nothing(release):
    script = "import lzma, pickle, sys; print(pickle.load(lzma.open(sys.argv[1]))[1].solve.__qualname__)"
    assert python("-c", script, SAMPLES / release / "solvers.pickle.xz").stdout == "Greedy.solve\n"


@pytest.mark.parametrize("release", RELEASES)
def test_every_name_takes_the_arguments_that_it_took(release):
    current = pinning.names()
    for name, parameters in recorded(release, "names").items():
        # An argument that was required may have gained a default.
        required = {word for word, _, default in parameters if "_empty" in default}
        now = {word: default for word, _, default in current[name] if word in required}
        parameters = [[word, kind, now.get(word, default)] for word, kind, default in parameters]
        positional = [parameter for parameter in parameters if parameter[1] != "KEYWORD_ONLY"]
        assert current[name][: len(positional)] == positional, name
        assert all(parameter in current[name] for parameter in parameters), name
        added = [parameter for parameter in current[name] if parameter not in parameters]
        assert not any("_empty" in default for _, _, default in added), name


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("record", ["flags", "json_keys"])
def test_every_command_keeps_its_flags_and_json_keys(release, record, tmp_path):
    with mock.patch.dict(os.environ, XDG_CACHE_HOME=str(tmp_path)):
        current = getattr(pinning, record)()
    for command, words in recorded(release, record).items():
        assert set(words) <= set(current[command]), command
