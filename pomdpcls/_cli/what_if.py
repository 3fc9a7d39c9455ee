"""`pomdpcls what-if`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import pomdpcls
from pomdpcls._base import aligned, money, rough
from pomdpcls._cli import options
from pomdpcls._cli.terminal import print_json, remark, say

if TYPE_CHECKING:
    from pomdpcls._studies.what_if import WhatIf


def what_if(
    policy: options.PolicyFile,
    data: options.Evidence,
    against: Annotated[Path, options.option("POLICY", "The rival, such as today's guideline.")],
    costs: options.PolicyCosts = None,
    ranges: Annotated[
        Path | None, options.option("FILE", "The figures in doubt. By default each moves by half.")
    ] = None,
    output: Annotated[
        Path | None, options.output("Draw the tornado plot in an .svg, .png or .pdf file.")
    ] = None,
    weights: options.Weights = None,
    seed: options.Seed = 0,
    target: options.Target = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    json: options.Json = False,
) -> None:
    """Ask whether a policy stays cheaper than a rival when prices and the prevalence move."""
    from pomdpcls._cli.inputs import Source
    from pomdpcls._cli.policies import load_all, read_for
    from pomdpcls._show.notes import flattery
    from pomdpcls.models._published import ASSUMPTION

    options.check_output(output, policy, data, against, costs, ranges)
    source = Source(data, target, sheet, decimal)
    (first, second), prices = load_all([policy, against], costs, source)
    if source.is_accuracy:
        options.refuse("published figures", weights=weights, target=target, sheet=sheet, decimal=decimal)
        found = pomdpcls.what_if(first, second, data, None, prices, ranges, seed=seed)
    else:
        X, y = read_for([first, second], source).cases(prices)
        found = pomdpcls.what_if(
            first, second, X, y, prices, ranges, sample_weight=source.weights(X, weights), seed=seed
        )
    if output is not None:
        found.draw(output)
    if json:
        figures = found.figures.reset_index().to_dict("records")
        print_json(
            {name: getattr(found, name) for name in ("difference", "probability", "extremes")}
            | {"figures": figures}
        )
    else:
        _print_findings(found, policy, against, ranges is None, source.is_accuracy)
        if prices.effects:
            say("Costs are net of the worth of health.")
        names, steppers = [str(policy), str(against)], [first.stepper, second.stepper]
        for line in [ASSUMPTION] if source.is_accuracy else flattery(names, steppers):
            say(line)
    if output is not None:
        remark(f"Wrote {output}.")


def _print_findings(found: "WhatIf", policy: Path, rival: Path, by_default: bool, published: bool) -> None:
    from pomdpcls._show.blocks import drawn_chance

    table, (least, most) = found.figures, found.extremes
    sign = "less" if found.difference < 0 else "more"
    say(f"At the base figures, {policy} costs {money(abs(found.difference))} a case {sign} than {rival}.")
    rows = [
        [
            name,
            rough(base),
            f"{rough(low)} to {rough(high)}",
            money(at_low),
            money(at_high),
            rough(turn) if turn == turn else "never",
        ]
        for name, base, low, high, at_low, at_high, turn in table.itertuples()
    ]
    print(
        "\n"
        + aligned([["figure", "base", "range", "difference at low", "at high", "turns at"], *rows])
        + "\n"
    )
    turning = table[(table["low"] <= table["turns_at"]) & (table["turns_at"] <= table["high"])]
    for name, row in turning.iterrows():
        cheaper = "below" if row["at_low"] < row["at_high"] else "above"
        say(f"The choice turns with the {name}: {policy} is the cheaper {cheaper} {rough(row['turns_at'])}.")
    if turning.empty:
        say("No one figure turns the choice within its range.")
    say(f"With all of them moving at once, the difference runs from {money(least)} to {money(most)}.")
    sample = "any counts of studies" if published else "these cases"
    say(
        f"The probability that {policy} is the cheaper is {drawn_chance(found.probability)}. That allows for "
        f"chance in {sample}, and takes every value in a range to be as likely as any other."
        + (" Each range is half of the base either way; --ranges gives your own." if by_default else "")
    )
