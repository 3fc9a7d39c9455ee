"""The efficient protocols over a range of worth, beside written ones, from cases or published accuracy."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pomdpcls._base import InputError, PathLike, all_or_nothing, naming, warn
from pomdpcls._costs.net import capacities_of, with_worth
from pomdpcls._costs.spec import CostSpec
from pomdpcls._fitting.learning import Learner
from pomdpcls._fitting.methods import Method
from pomdpcls._fitting.published import expectations, is_accuracy, published, solved
from pomdpcls._fitting.sample import Sample, bias_warning
from pomdpcls._policies.evaluation import Evaluation
from pomdpcls._policies.policy import Policy, Solution
from pomdpcls._policies.record import record
from pomdpcls._studies import assumptions
from pomdpcls._studies.accounts import Accounts, Population
from pomdpcls._studies.assessment import Assessment
from pomdpcls._studies.baselines import BASELINES
from pomdpcls._studies.entrants import fixed_protocols
from pomdpcls._studies.increments import Planned, efficient_plans, increments
from pomdpcls._studies.ranges import Quantity, Ranges, read_ranges, with_counted, with_values
from pomdpcls._studies.standings import appraised, span_of
from pomdpcls._studies.statistics import replicas
from pomdpcls.models._published import PublishedModel, Share

_MOST_PLANS, _MOST_ROUGH_PLANS = 400, 14  # by an exact solver, and by one whose small gains would be noise
_REPLANS = 40  # draws of published figures that get a protocol of their own
_QUICK_COMBINATIONS = 2**8  # of results, up to which a plan takes a hundredth of a second

Rival = Policy | PathLike


class _Grounds(NamedTuple):
    """What protocols are planned on and judged by."""

    solve: Callable[[CostSpec], Solution]
    fitted: Callable[[Policy], Evaluation]  # where they are planned
    judged: Callable[[Policy], Evaluation]
    population: Callable[[list[Policy]], Population]
    shares: list[Share]
    assumptions: list[str]
    model: PublishedModel | None = None


def assess(
    source: Any,
    y: Any = None,
    costs: CostSpec | None = None,
    *,
    against: Sequence[Rival] | Mapping[str, Rival] = (),
    worth: Sequence[float] | None = None,
    ranges: Ranges | None = None,
    method: str | Method = "auto",
    groups: Any = None,
    sample_weight: Any = None,
    seed: int = 0,
    bins: str | None = None,
    time_limit: float | None = None,
    max_leaves: int | None = None,
) -> Assessment:
    """Find the efficient protocols from one `worth` to another, and set those `against` beside them.

    Call it as `assess(X, y, costs)`, or with published accuracy as `assess(accuracy, costs)`. The costs must
    have effects. From cases, the `method` plans on two thirds, and all figures come from the rest; `groups`
    keeps a patient's rows on one side. `ranges` is as for `what_if`; without it prices and effects are sure.
    """
    y, costs = (None, y) if costs is None and isinstance(y, CostSpec) else (y, costs)
    if not isinstance(costs, CostSpec):
        raise InputError(f"costs must be a CostSpec, such as CostSpec.read('costs.toml'), not {costs!r}")
    span, rivals = span_of(worth, costs), fixed_protocols(against, costs)
    if not is_accuracy(source, y):
        learner = Learner(method, bins, seed, time_limit=time_limit, max_leaves=max_leaves)
        grounds = _from_cases(Sample.of(source, y, costs, sample_weight), costs, learner, groups, rivals)
    elif method != "auto" or any(each is not None for each in (groups, sample_weight, bins, max_leaves)):
        raise InputError(
            "published accuracy is solved exactly: it takes no method, groups, weights, bins or leaves"
        )
    else:
        grounds = _from_accuracy(published(source, costs), time_limit)
    scores = {}
    for name, policy in rivals.items():
        with naming(name):
            scores[name] = grounds.judged(policy)
    figures = with_counted(
        [] if ranges is None else read_ranges(ranges, costs, grounds.shares), grounds.shares
    )
    found, is_complete = _search(grounds, costs, span)
    solutions, names = {}, (name for number in itertools.count(1) if (name := f"plan-{number}") not in rivals)
    for solution in found:
        score = grounds.judged(solution.policy)
        if not any(
            np.allclose((s.money, s.effect), (score.money, score.effect), 1e-12, 0) for s in scores.values()
        ):
            solutions[name := next(names)], scores[name] = solution, score
    policies = rivals | {name: solution.policy for name, solution in solutions.items()}
    others = _for_draws(grounds, [*policies.values()], costs, figures, seed)
    accounts = Accounts(grounds.population([*policies.values(), *others]), figures)
    notes = (
        grounds.assumptions
        + assumptions.of_search(span, is_complete, bool(others))
        + assumptions.of_costs(costs, figures)
    )
    standings = appraised(policies, scores, accounts, costs, span, seed, solutions)
    return Assessment(**vars(standings), assumptions=tuple(notes), _has_cases=grounds.model is None)


def _search(grounds: _Grounds, costs: CostSpec, span: tuple[float, float]) -> tuple[list[Solution], bool]:
    """Return the efficient protocols, the cheapest first, and whether it is proved that there is no other."""

    @cache
    def plan(worth: float) -> Planned:
        with all_or_nothing():
            solution = grounds.solve(with_worth(costs, worth))
        score = grounds.fitted(policy := solution.policy.with_costs(costs))
        return Planned(replace(solution, policy=policy), worth, score.money, score.effect)

    own = plan(worth := costs.effects["worth"])
    most = _MOST_PLANS if own.solution.optimal or grounds.model else _MOST_ROUGH_PLANS
    found, ended = efficient_plans(plan, sorted({*span, worth}), most)
    found = [own, *found]
    table = increments(*(pd.Series([getattr(each, name) for each in found]) for name in ("cost", "effect")))
    # The protocol for the costs' own worth may yet be the best on held-out cases, so it stays.
    stays = table["efficient"] | ((table.index == 0) & (grounds.model is None))
    kept = [found[number].solution for number in table.index[stays]]
    return kept, ended and all(each.solution.optimal for each in found)


def _from_accuracy(model: PublishedModel, time_limit: float | None) -> _Grounds:
    def score(policy: Policy) -> Evaluation:
        return expectations(model, policy)

    return _Grounds(
        lambda costs: solved(model, costs, time_limit),
        score,
        score,
        lambda policies: Population.of_model(model, policies),
        model.shares,
        assumptions.of_accuracy(model),
        model,
    )


def _from_cases(
    sample: Sample, costs: CostSpec, learner: Learner, groups: Any, rivals: Mapping[str, Policy]
) -> _Grounds:
    training, held_out = map(sample.take, replicas(sample.labels, 1, groups=groups, seed=learner.seed)[0])
    if bias := bias_warning(sample.cases(costs, "quantile:2")):
        warn(bias)
    model, nothing = learner.fit(training, costs), Learner(BASELINES["test nothing"]).learn(training, costs)

    def population(policies: list[Policy]) -> Population:
        return Population.of_cases([record(own.stepper, *held_out, new_results=True) for own in policies])

    return _Grounds(
        lambda costs: learner.solve(model, costs),
        training.score,
        held_out.score,
        population,
        population([nothing]).shares,
        assumptions.of_split(learner.name, len(training.table), held_out.labels, bias, rivals),
    )


def _for_draws(
    grounds: _Grounds, policies: list[Policy], costs: CostSpec, figures: list[Quantity], seed: int
) -> list[Policy]:
    """Return the best protocols for some draws of published figures, which perfect information opens.

    A protocol that meets a capacity in one draw may pass it in the others, so there are then none.
    """
    model, found = grounds.model, dict[tuple[float, float], Policy]()
    if model is None or not figures or model.combinations > _QUICK_COMBINATIONS or capacities_of(costs):
        return []
    accounts = Accounts(grounds.population(policies[:1]), figures)
    for point in accounts.draws(_REPLANS, np.random.default_rng([seed, 1]))[:_REPLANS]:
        prices, shares = np.split(point, [len(accounts.prices)])
        with suppress(InputError), all_or_nothing():  # a drawn benefit may outweigh a test's price
            policy = solved(
                model.with_shares(shares), with_values(costs, accounts.prices, prices), None
            ).policy
            score = expectations(model, policy := policy.with_costs(costs))
            found[score.money, score.effect] = policy
    return list(found.values())
