"""`pomdpcls fit`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import pomdpcls
from pomdpcls._base import InputError, interruptions, money, rough
from pomdpcls._cli import options
from pomdpcls._cli.machine import prepare_jax
from pomdpcls._cli.solutions import (
    cost_in_words,
    print_protocol,
    say_scarcity,
    say_where_saved,
    solution_figures,
)
from pomdpcls._cli.terminal import print_json, progress, remark, say


def fit(
    data: options.Data,
    output: Annotated[Path | None, options.output("Save the policy here.", "POLICY")] = None,
    save_model: Annotated[
        Path | None, options.option("FILE", "Save the RDBC too, for show and plan.")
    ] = None,
    costs: options.Costs = None,
    target: options.Target = None,
    method: options.MethodName = "auto",
    form: options.Form = "auto",
    max_leaves: options.MaxLeaves = None,
    missing: options.Missing = None,
    min_sensitivity: options.MinSensitivity = None,
    prevalence: options.Prevalence = None,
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
    options.check_output(save_model, data, costs)
    if save_model and output and save_model.resolve() == output.resolve():
        raise InputError("-o and --save-model need different files")
    shares = options.parse_shares("--prevalence", prevalence)
    if shares and (min_sensitivity or cv):
        raise InputError(
            "--prevalence plans again on the fitted model, so it takes no --min-sensitivity or --cv"
        )
    prepare_jax(device)
    from pomdpcls._cli.inputs import Source
    from pomdpcls._fitting.methods import METHODS, method_name

    if save_model and not isinstance(METHODS[method_name(method)]().model, pomdpcls.models.RDBC):
        raise InputError("only an RDBC can be saved: give --method rdbc, rdbc-paper or naive-bayes")
    X, y, prices = Source(data, target, sheet, decimal).study(costs)
    classifier = pomdpcls.DiagnosisClassifier(
        prices,
        method,
        bins=bins,
        states=options.parse_states(states),
        form=form,
        max_leaves=max_leaves,
        missing=missing,
        min_sensitivity=options.parse_shares("--min-sensitivity", min_sensitivity),
        cv="auto" if cv is None else cv or None,
        time_limit=time_limit,
        random_state=seed,
    )
    try:
        with interruptions() as interrupted, progress(f"Fitting {method}"):
            classifier.fit(X, y)
            if shares:
                classifier = classifier.replan(prevalence=shares)
    except KeyboardInterrupt:
        remark("Stopped before there was a policy to save.")
        raise
    if output is not None:
        classifier.policy_.save(output)
    if save_model is not None and isinstance(classifier.model_, pomdpcls.models.RDBC):
        classifier.model_.save(save_model)
        remark(f"Saved the model as {save_model}. The commands show and plan take it.")
    if interrupted:
        remark("Interrupted: this is the best policy found so far.")
    estimate, rules_price = (None, None) if interrupted else _estimates(classifier)
    if json:
        figures = {"cv_cost": estimate, "sensitivity_price": classifier.sensitivity_price_}
        print_json(solution_figures(classifier.solution_) | figures | {"rules_price": rules_price})
    else:
        _print_result(classifier, estimate, rules_price, output, bool(shares))


def _estimates(classifier: "pomdpcls.DiagnosisClassifier") -> tuple[float | None, float | None]:
    """Return the cost on new cases, and the price of the rules, whose folds serve for both."""
    with suppress(KeyboardInterrupt), progress("Estimating the cost on new cases (Ctrl-C skips this)"):
        rules_price = classifier.rules_price_
        return classifier.cv_cost_, rules_price
    return None, None


def _print_result(
    classifier: "pomdpcls.DiagnosisClassifier",
    estimate: float | None,
    rules_price: float | None,
    output: Path | None,
    replanned: bool,
) -> None:
    solution = classifier.solution_
    print_protocol(solution.policy, output)
    say(f"Planned in {solution.seconds:.1f} s: {solution.planner}.")
    say(f"Under the model a case costs {cost_in_words(solution)}.")
    say_scarcity(solution)
    if estimate is not None:
        say(f"On new cases expect about {money(estimate)} (cross-validated).")
    elif replanned:
        say("That is at the prevalence given, and no forecast: try `evaluate --prevalence` on other cases.")
    else:
        say("That is no forecast for new cases; --cv 5 estimates what they cost.")
    for label, level in (classifier.min_sensitivity or {}).items():
        price, goal = (
            classifier.sensitivity_price_ or 0.0,
            f"Finding at least {rough(100 * level)}% of the {label} cases",
        )
        more = f"costs {money(price)} a case more than" if price > 0 else "costs no more than"
        say(f"{goal} {more} a protocol that is planned without that demand.")
    if rules_price is not None:
        say(_rules_price_in_words(rules_price, estimate is not None))
    say_where_saved(output)


def _rules_price_in_words(price: float, cross_validated: bool) -> str:
    basis = "cross-validated on the same folds" if cross_validated else "under the model, so no forecast"
    if abs(price) < 1e-9:
        return f"The rules cost nothing: the same method without them costs the same ({basis})."
    if price > 0:
        return f"The rules cost {money(price)} a case, against the same method without them ({basis})."
    return (
        f"The rules show no cost: without them the same method costs {money(-price)} a case more ({basis}). "
        "That may be chance, or they may have steered it well."
    )
