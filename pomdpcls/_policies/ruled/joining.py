"""The opening and the branches' plans as one written protocol."""

from collections.abc import Mapping, Sequence

from pomdpcls._costs.spec import verdicts_of
from pomdpcls._policies.protocol import OTHERWISE, Figures, Protocol, Rule, WrittenStep, namer
from pomdpcls._policies.ruled.branches import RuledBranch
from pomdpcls._policies.ruled.opening import Opening


def joined_protocol(
    opening: Opening, branches: Sequence[RuledBranch], plans: Sequence[Protocol | None]
) -> Protocol:
    """Return the opening's steps, which lead on to those of each branch's plan or to its verdict."""
    verdicts, steps, entries = list(map(str, opening.tariff.verdicts)), dict[str, WrittenStep](), {}
    new_name = namer([*verdicts_of(opening.tariff.costs), *opening.protocol.steps])
    starts = [plan.start for plan in plans if plan and plan.keeps_totals]
    for end, branch, plan in zip(opening.ends, branches, plans, strict=True):
        entries[end] = verdicts[branch.verdict]
        if plan is None:
            continue
        names = {name: new_name(name) for name in plan.steps}
        entries[end] = names[plan.first]
        if plan.keeps_totals and len(starts) > 1:
            entries[end] = new_name("starting_points")
            steps[entries[end]] = _adding(plan.start, opening, names[plan.first])
        targets = names | {verdicts[verdict]: verdicts[branch.verdict] for verdict in branch.forbidden}
        steps |= {names[name]: step.leading(targets) for name, step in plan.steps.items()}
    figures = {end: Figures(b.probabilities, b.counts) for end, b in zip(opening.ends, branches, strict=True)}
    first = {name: _with(figures, step).leading(entries) for name, step in opening.protocol.steps.items()}
    if len(starts) > 1:
        starts = [{total: 0.0 for start in starts for total in start}]
    return Protocol(first | steps, *starts)


def _adding(points: Mapping[str, float], opening: Opening, onward: str) -> WrittenStep:
    """Return a step that adds a score's starting points, as a protocol has one start for all its scores.

    Points need a column, so they are given for a flag's, whether or not it has a result.
    """
    name = min(opening.flags, key=opening.condition_of).rule.when
    entries = (Rule(name, {"unavailable": lacking}, add=points) for lacking in (False, True))
    return WrittenStep(points=tuple(entries), otherwise=onward)


def _with(figures: Mapping[str, Figures], step: WrittenStep) -> WrittenStep:
    """Return a step with the figures of the branches that it leads to."""
    exits = range(OTHERWISE, len(step.rules))
    return step._replace(figures={n: figures[step.exits[n]] for n in exits if step.exits[n] in figures})
