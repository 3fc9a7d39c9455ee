"""From a table to a policy by a named method: the steps that fitting, comparing and tuning share."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pomdpcls._base import InputError, all_or_nothing
from pomdpcls._base.entries import LARGEST_COST
from pomdpcls._costs.features import CostFeature
from pomdpcls._costs.spec import CostSpec
from pomdpcls._costs.tariff import Tariff
from pomdpcls._fitting.methods import METHODS, Method, method_name
from pomdpcls._fitting.options import given_options, set_option
from pomdpcls._fitting.sample import Sample
from pomdpcls._policies.policy import Policy, Solution
from pomdpcls._policies.ruled.flags import red_flags
from pomdpcls._tables.cases import Cases
from pomdpcls.models._base import Model
from pomdpcls.models._empirical import EmpiricalModel
from pomdpcls.solvers._parts import with_flags_as_edges
from pomdpcls.solvers._terms import on_terms


class Learner:
    """A method with its options, which `options.ROUTES` lists."""

    def __init__(
        self, method: str | Method, bins: str | None = None, random_state: int = 0, **options: Any
    ) -> None:
        self.name, self.seed = method_name(method), random_state
        # A named method is made only when it is needed, so that a fitted estimator opens without JAX.
        self._given, self._bins = method if isinstance(method, Method) else None, bins
        if self.name == "naive-bayes":
            options["states"] = None  # it has one for each class by definition
        self._options = given_options(options | {"random_state": random_state})

    def method(self) -> Method:
        """Return a fresh copy of the method, with the options set."""
        method = copy.deepcopy(self._given) or METHODS[self.name]()
        for name, value in self._options.items():
            set_option(method, name, value, self.name)
        return method if self._bins is None else replace(method, bins=self._bins)

    def fit(self, sample: Sample, costs: CostSpec) -> Model:
        """Learn bins and a model from `sample`."""
        method = self.method()
        return fitted(method.model, sample.cases(costs, method.bins), costs)

    def solve(self, model: Model, costs: CostSpec) -> Solution:
        """Run the method's solver. It may be a user's, which knows nothing of the rules."""
        solver = self.method().solver

        def checked(model: Model, costs: CostSpec) -> Solution:
            solution = solver.solve(model, costs)
            if not isinstance(solution, Solution):
                raise InputError(
                    f"the solver of {self.name} must return a Solution, not {type(solution).__name__}"
                )
            if costs.rules and not solution.policy.costs.rules:
                raise InputError(f"{self.name} cannot honour {CostFeature.DIRECTIONS}; use auto")
            return solution

        return on_terms(checked, model, costs, getattr(solver, "_repeats", False))

    def learn(self, sample: Sample, costs: CostSpec) -> Policy:
        """Learn bins, a model and a policy from `sample`."""
        with all_or_nothing():
            return self.solve(self.fit(sample, costs), costs).policy

    def planner(self, sample: Sample, costs: CostSpec) -> Callable[[float], Policy]:
        """Fit once, and return what plans with all the errors' costs multiplied by a factor."""
        model = self.fit(sample, costs)
        return lambda factor: self.solve_scaled(model, costs, factor).policy

    def solve_scaled(self, model: Model, costs: CostSpec, factor: float, only: Any = None) -> Solution:
        """Plan as if errors (of class `only`, or of all) cost `factor` times more. Scoring keeps `costs`."""
        by_case = only is None and costs.amount_columns  # columns cannot be scaled, but only ratios matter
        with all_or_nothing():
            solution = self.solve(
                model, _scale_prices(costs, 1 / factor) if by_case else scale_errors(costs, factor, only)
            )
        stepper = solution.policy.stepper
        return replace(
            solution, policy=Policy(stepper.billed_at(costs) if by_case else stepper.with_costs(costs))
        )


def fitted(model: Model, cases: Cases, costs: CostSpec) -> Model:
    """Fit a model. One that keeps no values gets bins that part at the red flags, so that it can be split."""
    if "never" in costs.rules and not isinstance(model, EmpiricalModel):
        cases = with_flags_as_edges(cases, red_flags(Tariff(costs, cases.columns, cases.classes)))
    return model.fit(cases)


def _scale_prices(costs: CostSpec, factor: float) -> CostSpec:
    """Multiply all that is not an outcome cost."""

    def scaled(amount: float | None) -> Any:
        return amount and min(amount * factor, LARGEST_COST)

    tests = copy.deepcopy(costs.tests)
    for entry in (entry for test in tests.values() for entry in (test, *test.get("extra", ()))):
        entry["cost"] = scaled(entry["cost"])
    fees = {name: scaled(fee) for name, fee in costs.groups.items()}
    limits = {"budget": scaled(costs.budget), "max_tests": costs.max_tests}
    return CostSpec(
        tests,
        costs.outcomes,
        fees,
        **limits,
        waiting=scaled(costs.waiting),
        rules=costs.rules,
        columns=costs.columns,
    )


def scale_errors(costs: CostSpec, factor: float, only: Any = None) -> CostSpec:
    """Multiply what wrong verdicts cost beyond the right one, for the class `only` or for all."""
    content = costs.to_dict()
    for true in costs.outcomes if only is None else [costs.priced_class(only)]:
        row = content["outcomes"][true]
        if any(isinstance(cost, str) for cost in row.values()):
            raise InputError("a least sensitivity cannot honour per-case outcome costs")
        right = row.get(true, 0.0)
        row |= {verdict: min(right + factor * (cost - right), LARGEST_COST) for verdict, cost in row.items()}
        effects = content.get("effects", {}).get("outcomes", {}).get(true, {})
        effects |= {
            said: effects[true] + factor * (effect - effects[true]) for said, effect in effects.items()
        }
    return CostSpec.from_dict(content)
