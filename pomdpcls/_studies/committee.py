"""The report for a committee, of `assess` and of `evaluate`: one HTML page that runs nothing."""

from collections.abc import Sequence

from pomdpcls import __version__
from pomdpcls._base import PathLike, exact_per_cent, rough, write_atomically
from pomdpcls._costs.file import toml_text
from pomdpcls._policies.policy import Policy
from pomdpcls._show import validity
from pomdpcls._show.blocks import Block, Tabulation
from pomdpcls._show.drawing import drawn
from pomdpcls._show.embedding import embedded, in_bands
from pomdpcls._show.pages import filled
from pomdpcls._show.scores import Judgement
from pomdpcls._studies import advice, assumptions, committee_charts
from pomdpcls._studies.standings import Standings, appraised_on_cases, figures_of, is_doubted

_MOST_CHARTED = 4  # classes


def write_report(
    path: PathLike,
    source: str,
    protocol: tuple[str, Policy],
    standings: Standings | None,
    judgement: Judgement,
    notes: Sequence[str],
    has_cases: bool,
) -> None:
    """Write the page. The `judgement` is of the `protocol`, on cases or else under published figures."""
    (name, policy), score, labels = protocol, judgement.score, judgement.shown[:_MOST_CHARTED]
    sections: dict[str, tuple[list[bytes], list[Block]]] = {}
    if standings is not None:
        sections["Cost and health"] = committee_charts.plane(standings), [*advice.icer_table(standings)]
        curves, blocks = [], [*advice.information(standings)]
        if is_doubted(standings):
            curves, blocks = committee_charts.acceptability(standings), [*blocks, advice.intervals(standings)]
        sections["How sure is the choice?"] = curves, blocks
    later: dict[str, tuple[list[bytes], list[Block]]] = {"What it does": ([], judgement.account(has_cases))}
    if has_cases:
        later["Calibration"] = (
            committee_charts.calibration(score, labels),
            [*validity.calibration(score, judgement.shown)],
        )
        later["Decision curve"] = (
            committee_charts.decision_curves(score, labels),
            [*validity.decision_curve(score, judgement.shown)],
        )
        later |= {title: ([], blocks) for title, blocks in judgement.contrasts().items() if blocks}
    page = filled(
        __package__,
        "committee.html",
        source=source,
        lead=advice.conclusion(standings) if standings else judgement.opening(),
        cautions=judgement.cautions() if has_cases else notes[:1],
        name=name,
        policy=policy,
        drawing=in_bands(drawn(policy.stepper, "svg")),
        before=_with_pictures(sections),
        after=_with_pictures(later),
        assumptions=notes,
        doubts=_doubts(standings) if standings else [],
        costs=toml_text(policy.costs.to_dict() if standings is None else standings.costs.to_dict()),
        version=__version__,
    )
    write_atomically(path, page)


def write_evaluation(path: PathLike, source: str, judged: Sequence[Policy], judgement: Judgement) -> None:
    """Write the page for a policy, and any rival after it, as they were judged on some cases."""
    policies, costs = dict(zip(judgement.names, judged, strict=True)), judgement.costs
    scores = dict(zip(judgement.names, judgement.scores, strict=True))
    name, policy = next(iter(policies.items()))
    standings = appraised_on_cases(policies, scores, costs) if costs.effects and len(policies) > 1 else None
    notes = [
        f"Where {own} was planned: {each.stepper.assumption}"
        for own, each in policies.items()
        if each.stepper.assumption
    ]
    notes += assumptions.of_cases(scores[name].class_sizes.to_dict(), policies)
    notes += assumptions.of_costs(costs, figures_of(standings) if standings else ())
    write_report(path, source, (name, policy), standings, judgement, notes, True)


def _with_pictures(
    sections: dict[str, tuple[list[bytes], list[Block]]],
) -> list[tuple[str, list[str], list[Block]]]:
    return [
        (title, [embedded(file, narrow=True) for file in charts], blocks)
        for title, (charts, blocks) in sections.items()
    ]


def _doubts(standings: Standings) -> list[Block]:
    rows = []
    for figure in figures_of(standings):
        write = (lambda share: exact_per_cent(share, 1)) if figure.share else rough
        how = "95% interval, from counts" if figure.counted else "evenly over the range"
        rows.append([figure.title, write(figure.now), f"{write(figure.low)} to {write(figure.high)}", how])
    return [Tabulation([["figure in doubt", "base", "range", "drawn"], *rows], (0, 3))] if rows else []
