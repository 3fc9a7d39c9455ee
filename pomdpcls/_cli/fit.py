"""`pomdpcls fit`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import pomdpcls
from pomdpcls._base import interruptions, money
from pomdpcls._cli import options
from pomdpcls._cli.machine import prepare_jax
from pomdpcls._cli.terminal import print_json, progress, remark, say

_MOST_LINES = 45  # of a protocol that is printed unasked


def fit(
    data: options.Data,
    output: Annotated[Path | None, options.output("Save the policy here.", "POLICY")] = None,
    costs: options.Costs = None,
    target: options.Target = None,
    method: options.MethodName = "auto",
    form: Annotated[
        str, options.option("NAME", "The form of the policy of auto: tree, score or auto.")
    ] = "auto",
    max_leaves: Annotated[
        int | None, options.option("N", "The most paths that the tree of auto may have.", min=1)
    ] = None,
    missing: Annotated[
        str | None, options.option("informative", "Let auto take having no result as evidence.")
    ] = None,
    min_sensitivity: Annotated[
        list[str] | None, options.option("CLASS=0.9", "Find at least this share of a class's cases.")
    ] = None,
    cv: Annotated[
        int | None, options.option("N", "Folds for the cost on new cases: 5 for auto; 0 skips it.", min=0)
    ] = None,
    bins: options.Bins = None,
    states: options.States = None,
    time_limit: options.TimeLimit = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    json: options.Json = False,
) -> None:
    """Learn a policy from past cases and their costs.

    Ctrl-C during the search keeps the best policy so far.
    """
    options.check_output(output, data, costs)
    prepare_jax(device)
    from pomdpcls._cli.inputs import Source

    X, y, prices = Source(data, target, sheet, decimal).study(costs)
    classifier = pomdpcls.DiagnosisClassifier(
        prices,
        method,
        bins=bins,
        states=options.parse_states(states),
        form=form,
        max_leaves=max_leaves,
        missing=missing,
        min_sensitivity=options.parse_sensitivities(min_sensitivity),
        cv="auto" if cv is None else cv or None,
        time_limit=time_limit,
        random_state=seed,
    )
    try:
        with interruptions() as interrupted, progress(f"Fitting {method}"):
            classifier.fit(X, y)
    except KeyboardInterrupt:
        remark("Stopped before there was a policy to save.")
        raise
    if output is not None:
        classifier.policy_.save(output)
    if interrupted:
        remark("Interrupted: this is the best policy found so far.")
    estimate = None if interrupted else _estimate(classifier)
    if json:
        print_json(_figures(classifier, estimate))
    else:
        _print_result(classifier, estimate, output)


def _estimate(classifier: "pomdpcls.DiagnosisClassifier") -> float | None:
    with suppress(KeyboardInterrupt), progress("Estimating the cost on new cases (Ctrl-C skips this)"):
        return classifier.cv_cost_
    return None


def _figures(classifier: "pomdpcls.DiagnosisClassifier", estimate: float | None) -> dict[str, Any]:
    names = ("expected_cost", "lower_bound", "optimal", "seconds", "planner")
    figures = {name: getattr(classifier.solution_, name) for name in names}
    return figures | {"cv_cost": estimate, "sensitivity_price": classifier.sensitivity_price_}


def _print_result(
    classifier: "pomdpcls.DiagnosisClassifier", estimate: float | None, output: Path | None
) -> None:
    solution, protocol = classifier.solution_, str(classifier.policy_)
    if output is None or protocol.count("\n") < _MOST_LINES:
        print(protocol + "\n")
    else:
        main = protocol.partition("\n\nPlan ")[0]  # without the plans for unavailable tests
        if main.count("\n") < _MOST_LINES:
            print(main + "\n")
        say(f"The whole protocol is long, so read it with: pomdpcls show {output}")
    least = solution.lower_bound
    bound = "" if least is None else f"; no policy costs less than {money(least)}"
    bound = ", proved optimal" if solution.optimal else bound
    say(f"Planned in {solution.seconds:.1f} s: {solution.planner}.")
    say(f"Under the model a case costs {money(solution.expected_cost)}{bound}.")
    if estimate is None:
        say("That is no forecast for new cases; --cv 5 estimates what they cost.")
    else:
        say(f"On new cases expect about {money(estimate)} (cross-validated).")
    if classifier.sensitivity_price_ is not None:
        say(f"The least sensitivity adds {money(classifier.sensitivity_price_)} a case.")
    if output is None:
        say("The policy was not saved; give -o FILE to keep it.")
    else:
        say(f"Saved {output}. The commands show, ask, predict and evaluate take it.")
