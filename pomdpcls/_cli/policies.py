"""From a command's POLICY arguments to policies at one set of costs."""

from collections.abc import Sequence
from pathlib import Path

from pomdpcls._base import fold, naming, warn
from pomdpcls._cli.inputs import Source
from pomdpcls._costs.spec import CostSpec
from pomdpcls._policies.file import is_written
from pomdpcls._policies.policy import Policy


def load_all(
    paths: Sequence[Path], cost_file: Path | None, source: Source | None
) -> tuple[list[Policy], CostSpec]:
    """Return policies and their costs: those of the file, of the first stored policy, or of bundled data."""
    costs = None if cost_file is None else CostSpec.read(cost_file)
    stored = {path: Policy.load(path) for path in paths if not is_written(path)}
    costs = costs or next((policy.costs for policy in stored.values()), None)
    if costs is None and source is not None and source.is_bundled:
        costs = source.costs(None)
    policies = []
    for path in paths:
        if path in stored and costs is not None:
            with naming(path):
                policies.append(stored[path].with_costs(costs))
        else:
            policies.append(Policy.load(path, costs))
    return policies, costs or policies[0].costs


def read_for(policies: Sequence[Policy], source: Source) -> Source:
    """Return the source, set to read cells as the categories that these policies know."""
    categories: dict[str, list[str]] = {}
    for column in (column for policy in policies for column in policy.stepper.tariff.columns):
        categories.setdefault(fold(column.name), []).extend(column.categories)
    return source._replace(categories=categories)


def load_with_cases(path: Path, cost_file: Path | None, source: Source | None) -> Policy:
    """Return a policy which, if it is written by hand, has the figures of any past cases."""
    [policy], costs = load_all([path], cost_file, source)
    if source is None:
        return policy
    if policy.stepper.learned:
        warn(f"{path} has the figures of its own model, so --data is not used; `evaluate` scores it on cases")
        return policy
    X, y = read_for([policy], source).cases(costs)
    with naming(source.name):
        return policy.with_cases(X, y)
