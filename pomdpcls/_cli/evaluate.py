"""`pomdpcls evaluate`."""

from pathlib import Path
from typing import Annotated

from pomdpcls._base import InputError, fold, naming, paragraph, write_atomically
from pomdpcls._cli import options
from pomdpcls._cli.terminal import print_json, remark


def evaluate(
    policy: options.PolicyFile,
    data: options.Data,
    costs: options.PolicyCosts = None,
    against: options.Against = None,
    prevalence: options.Prevalence = None,
    by: Annotated[str | None, options.option("COLUMN", "Also score each subgroup in this column.")] = None,
    output: Annotated[Path | None, options.output("Write the cases on which the two part, as CSV.")] = None,
    keep: options.Keep = None,
    report: options.Report = None,
    weights: options.Weights = None,
    target: options.Target = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    json: options.Json = False,
) -> None:
    """Score a policy on cases whose classes are known, alone or against another."""
    import pandas as pd

    from pomdpcls._cli.inputs import Source
    from pomdpcls._cli.policies import load_all, read_for
    from pomdpcls._show.notes import flattery
    from pomdpcls._show.scores import Judgement
    from pomdpcls._tables.columns import column_of
    from pomdpcls._tables.meaning import Meaning
    from pomdpcls._tables.writing import csv_text

    if against is None and (output or keep):
        raise InputError("-o and --keep are for the cases on which two policies part, so they need --against")
    options.check_output(output, policy, data, costs, against)
    options.check_report(report, policy, data, costs, against, output)
    source, paths = Source(data, target, sheet, decimal), [policy, *filter(None, [against])]
    policies, prices = load_all(paths, costs, source)
    X, y = read_for(policies, source).cases(prices)
    counts = source.weights(X, weights)
    shares, scores = options.parse_shares("--prevalence", prevalence), []
    for path, loaded in zip(paths, policies, strict=True):
        with naming(f"{path} on {data}" if against else data):
            scores.append(loaded.evaluate(X, y, counts, prevalence=shares))
    with naming(data):
        table = pd.concat([X, y], axis=1)
        kept = pd.DataFrame(
            {name: column_of(table, name).convert_dtypes() for name in keep or ()}, table.index
        )
        meanings = {fold(name): Meaning.of(entry) for name, entry in prices.columns.items()}
        subgroups = meanings.get(fold(by), Meaning()).labelled(column_of(table, by)) if by else None
        judgement = Judgement(list(map(str, paths)), scores, prices, shares, subgroups, kept)
    if json:
        print_json(judgement.figures())
    else:
        print(judgement.text())
        for line in flattery(list(map(str, paths)), [each.stepper for each in policies]) if against else ():
            print("\n" + paragraph(line))
    if output is not None:
        write_atomically(output, csv_text(judgement.parted()))
        remark(f"Wrote {output}.")
    if report is not None:
        from pomdpcls._studies.committee import write_evaluation

        write_evaluation(report, Path(data).name, policies, judgement)
        remark(f"Wrote {report}.")
