"""What a release promises, as plain data: its interface, and what its stored objects do.

`python tests/releases/pinning.py COMMIT` records the installed version in tests/samples/COMMIT.
"""

import contextlib
import importlib
import inspect
import io
import json
import lzma
import pickle
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import typer

import pomdpcls
from pomdpcls import Cases, CostSpec, DiagnosisClassifier, Policy, data
from pomdpcls._cli import app
from pomdpcls.models import MDP, POMDP, RDBC, EmpiricalModel, SmoothedModel, rock_sample
from pomdpcls.solvers import (
    PBVI,
    AlphaVectors,
    AOStar,
    Greedy,
    MDPSolution,
    PointBased,
    POMDPSolution,
    Rollout,
    ValueIteration,
)

SAMPLES = Path(__file__).parents[1] / "samples"
MODULES = ["pomdpcls", *(f"pomdpcls.{name}" for name in ("models", "solvers", "data", "experiments"))]
READERS = {
    ".policy": Policy.load,
    ".rdbc": RDBC.load,
    ".toml": CostSpec.read,
    ".pomdp": POMDP.read,
    ".alpha": AlphaVectors.read,
    ".solution": POMDPSolution.load,
    ".values": MDPSolution.load,
    ".xz": lambda path: pickle.loads(lzma.decompress(path.read_bytes())),
}

X, Y, _ = data.load("pima")
X = X[["glucose", "bmi", "age", "insulin"]].assign(
    births=np.where(X["pregnancies"] > 3, "many", "few"), harm=200.0 + X["age"]
)
NEW = X[600:640].mask(np.arange(40 * 6).reshape(40, 6) % 13 == 0).assign(harm=X["harm"])
OUTCOMES = {"diabetes": {"healthy": 400, "diabetes": -20}, "healthy": {"diabetes": 200}}
PLAIN = CostSpec({"glucose": 9, "bmi": 1, "age": 1, "births": 0.5}, OUTCOMES)
RICH = CostSpec(
    {
        "age": {"known": True},
        "births": {"cost": 0.5, "extra": [{"cost": 2, "when": "age", "above": 50}]},
        "glucose": {"cost": 5, "group": "blood", "extra": [{"cost": 1, "when_class": "diabetes"}]},
        "lab": {"cost": 7, "group": "blood", "reveals": ["glucose", "insulin"]},
        "bmi": {"cost": 1, "requires": ["births"]},
    },
    {"diabetes": {"healthy": "harm", "refer": 70}, "healthy": {"diabetes": 200, "refer": 70}},
    {"blood": 2.1},
    budget=14,
    max_tests=3,
)
GUIDELINE = """
[first]
order = ["glucose", "births"]
points = [{ when = "glucose", above = 130, add = 2 }, { when = "births", equals = "many", add = 1 }]
rules = [{ when = "total", at_least = 2, then = "diabetes" }]
otherwise = "healthy"
unavailable = "diabetes"
"""


def names():
    """Every public name, with its parameters as [name, kind, default] if it can be called."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            found[f"{module.__name__}.{name}"] = _parameters(value)
            for owner in getattr(value, "__mro__", ()):
                for member in [*vars(owner), *inspect.get_annotations(owner)]:
                    if owner.__module__.startswith("pomdpcls") and not member.startswith("_"):
                        parameters = _parameters(getattr(value, member, None))
                        found[f"{module.__name__}.{name}.{member}"] = parameters
    return found


def _parameters(value):
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception | Policy)):
        return []
    return [
        [parameter.name, parameter.kind.name, repr(parameter.default)]
        for parameter in inspect.signature(value).parameters.values()
    ]


def flags():
    """Each command's arguments and options."""
    commands = typer.main.get_command(app).commands
    return {name: [word for p in command.params for word in p.opts] for name, command in commands.items()}


def json_keys():
    """The keys that each command prints, nested ones as paths."""
    commands = [
        "fit bupa --method voi-l -o p",
        "predict p bupa",
        "evaluate p bupa",
        "compare bupa --method voi-l --quick",
        "frontier bupa --method voi-l --quick",
        "solve r.pomdp --method qmdp -o s",
        "simulate r.pomdp s --episodes 2",
        "what-if p bupa --against p",
        "plan accuracy.toml --costs waiting.toml",
    ]
    found = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        rock_sample(2, [(0, 0)]).write("r.pomdp")
        for name in ("accuracy.toml", "waiting.toml"):
            shutil.copy(SAMPLES / name, name)
        for command in commands:
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                app([*command.split(), "--json"], standalone_mode=False)
            records = pd.json_normalize(json.loads(printed.getvalue()))
            points = pd.json_normalize(records["points"][0]) if "points" in records else records[[]]
            found[command.split()[0]] = [*records, *points.add_prefix("points.")]
    return found


def stored_objects():
    """Something of every kind that a user can keep, by file name."""
    train, cases = (X[:300], Y[:300]), Cases.from_table(X[:300], Y[:300], PLAIN)
    fitted = {
        "auto": DiagnosisClassifier(RICH, cv=2),
        "rdbc": DiagnosisClassifier(PLAIN, "rdbc", states=2, bins="quantile:4", random_state=3),
        "rdbc-paper": DiagnosisClassifier(PLAIN, "rdbc-paper", states=2),
        "score": DiagnosisClassifier(PLAIN, form="score", cv=2),
        "ao-star": DiagnosisClassifier(RICH, "ao-star", time_limit=600, cv=3),
        "sensitive": DiagnosisClassifier(PLAIN, "voi-l", min_sensitivity={"diabetes": 0.95}),
    }
    fitted = {name: classifier.fit(*train) for name, classifier in fitted.items()}
    sessions = [fitted[name].policy_.session() for name in ("ao-star", "rdbc")]
    for session in sessions:
        session.observe(X[session.column][0])
    pomdp = rock_sample(2, [(0, 0), (1, 1)])
    solution = PointBased().solve(pomdp)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "guideline.toml").write_text(GUIDELINE)
        written = Policy.load(Path(folder, "guideline.toml"), PLAIN).with_cases(*train)
    mdp = MDP(pomdp.transitions, pomdp.rewards, pomdp.discount)
    values = ValueIteration().solve(mdp)
    pickled = fitted | {
        "written": [written, pomdpcls.what_if(written, fitted["score"].policy_, *train)],
        "mdp": [mdp, values, ValueIteration(horizon=3).solve(mdp)],
        "sessions": sessions,
        "models": [cases, EmpiricalModel(True).fit(cases), SmoothedModel(300).fit(cases), RDBC(2).fit(cases)],
        "solvers": [
            AOStar(post_pruning=True),
            Greedy("tan"),
            PBVI(),
            Rollout(max_leaves=3),
            ValueIteration(),
        ],
        "results": [
            fitted["ao-star"].evaluate(NEW, Y[NEW.index]),
            pomdpcls.compare(*train, PLAIN, ["voi"], splits=2),
            data.Dataset(X[:5], Y[:5], RICH),
            pomdpcls.Runner(jobs=2),
            pomdpcls.InputError("no"),
        ],
        "pomdp": [pomdp, solution, PointBased(horizon=3), PointBased(horizon=3).solve(pomdp)],
    }
    return {
        **{f"{name}.pickle.xz": value for name, value in pickled.items()},
        **{f"{name}.policy": classifier.policy_ for name, classifier in fitted.items()},
        "mixture.rdbc": fitted["rdbc"].model_,
        "costs.toml": RICH,
        "rocks.pomdp": pomdp,
        "rocks.alpha": solution.policy,
        "rocks.solution": solution,
        "rocks.values": values,
        "written.policy": written,
    }


def behaviour(value):
    """What a stored object holds and does, as JSON values."""
    kinds = (kind.__name__ for kind in type(value).__mro__)
    return next(_BEHAVIOURS[kind] for kind in kinds if kind in _BEHAVIOURS)(value)


def _rest_of_session(session):
    seen = [session.results, session.price]
    while not session.done:
        session.observe(X[session.column][0])
    return [seen, session.verdict, session.spent, session.probabilities]


def _rows(table):
    return table.to_numpy().tolist()


_BEHAVIOURS = {
    "DiagnosisClassifier": lambda fitted: [
        [fitted.predict(NEW).tolist(), behaviour(fitted.solution_), fitted.sensitivity_price_],
        [fitted.model_.predict_proba([{"glucose": 150}]).tolist(), fitted.get_params()["random_state"]],
    ],
    "Solution": lambda solution: [behaviour(solution.policy), solution.expected_cost, solution.optimal],
    "Policy": lambda policy: [
        [_rows(policy.diagnose(NEW)), policy.predict_proba(NEW).tolist(), behaviour(policy.costs)],
        behaviour(policy.evaluate(NEW, Y[NEW.index])),
    ],
    "Session": _rest_of_session,
    "CostSpec": CostSpec.to_dict,
    "Cases": lambda cases: [cases.codes[:9].tolist(), cases.classes, len(cases.merged())],
    "Model": lambda model: model.with_prevalence({"diabetes": 0.1}).predict_proba([{"bmi": 40}]).tolist(),
    "Evaluation": lambda score: [score.to_dict(), _rows(score.confusion)],
    "Comparison": lambda comparison: _rows(comparison.means.drop(columns="seconds")),
    "Dataset": lambda dataset: [_rows(dataset.X), behaviour(dataset.costs)],
    "POMDP": lambda pomdp: [pomdp.update(pomdp.start, 4, 0).tolist(), pomdp.rewards.tolist()],
    "POMDPSolution": lambda solution: [solution.lower, solution.upper, behaviour(solution.policy)],
    "AlphaVectors": lambda policy: [policy(np.eye(17)).tolist(), policy.value(np.eye(17)).tolist()],
    "MDP": lambda mdp: [mdp.rewards.tolist(), mdp.simulate(mdp.rewards.argmax(axis=0), episodes=3).tolist()],
    "MDPSolution": lambda solution: [solution.values.tolist(), solution.policy.tolist(), solution.error],
    "WhatIf": lambda found: [found.difference, found.probability, _rows(found.figures.fillna(0))],
    "InputError": str,
    "list": lambda values: list(map(behaviour, values)),
    "object": lambda value: {type(value).__name__: vars(value)},
}


def pin(folder):
    """Record a release. A folder that exists is never written again."""
    folder.mkdir()
    for name, value in stored_objects().items():
        if name.endswith(".xz"):
            (folder / name).write_bytes(lzma.compress(pickle.dumps(value)))
        else:
            (getattr(value, "save", None) or value.write)(folder / name)
    records = {
        "behaviour": {file.name: behaviour(READERS[file.suffix](file)) for file in sorted(folder.iterdir())},
        "names": names(),
        "flags": flags(),
        "json_keys": json_keys(),
    }
    for name, record in records.items():
        lines = (
            f"{json.dumps(key)}: {json.dumps(value, default=np.generic.item)}"
            for key, value in record.items()
        )
        (folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    pin(SAMPLES / sys.argv[1])
