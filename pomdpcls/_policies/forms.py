"""The forms of plan that a file can hold, by the name that it gives them. A new form adds a row."""

from collections.abc import Mapping
from typing import Any

from pomdpcls._base import InputError
from pomdpcls._base.container import Stored, require
from pomdpcls._costs.spec import UNBUDGETED, CostSpec
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.alpha import AlphaStepper
from pomdpcls._policies.fallback import Fallback
from pomdpcls._policies.score import ScoreStepper
from pomdpcls._policies.stepper import Packed, Stepper, present_fields
from pomdpcls._policies.tree import TreeStepper
from pomdpcls._policies.written.stepper import WrittenStepper
from pomdpcls._tables.bins import MOST_COLUMNS
from pomdpcls._tables.stored import (
    pack_classes,
    pack_columns,
    pack_spans,
    unpack_classes,
    unpack_columns,
    with_spans,
)

_MOST_TESTS = 2 * MOST_COLUMNS  # panels may offer a column twice

Forms = Mapping[str, type[Stepper]]

FORMS: dict[str, type[Stepper]] = {
    "tree": TreeStepper,
    "score": ScoreStepper,
    "alpha": AlphaStepper,
    "written": WrittenStepper,
}


def packed(stepper: Stepper, forms: Forms) -> Packed:
    """Return a policy of one of the `forms`, with its bins, its costs and its fallback."""
    tariff = stepper.tariff
    content: dict[str, Any] = {
        "classes": pack_classes(tariff.classes),
        "columns": pack_columns(tariff.columns),
        "costs": tariff.costs.to_dict(),
    }
    if (form := next((name for name, kind in forms.items() if kind is type(stepper)), None)) is None:
        raise InputError(f"a {type(stepper).__name__} cannot be saved")
    plan = stepper.pack()
    content |= {"form": form} | plan.content
    optional = {name: getattr(stepper, name) for name in ("reason", "assumption", "layout")}
    optional |= {
        "spans": pack_spans(tariff.columns),
        "usual": pack_spans(tariff.columns, "usual"),
        "former": stepper.former and stepper.former.costs.to_dict(),
    }
    content |= {name: part for name, part in optional.items() if part}
    # It is written in the oldest format that holds it, which more programs can read.
    waits = "waiting" in content["costs"] or any("wait" in test for test in tariff.costs.tests.values())
    explained = tariff.costs.rules or tariff.costs.columns
    weighed = tariff.costs.effects or any(
        t.keys() & {"capacity", UNBUDGETED} for t in tariff.costs.tests.values()
    )
    version = max(plan.version, 6 if weighed else 5 if explained else 3 if waits or stepper.former else 1)
    return Packed(content, present_fields(stepper.fallback) | plan.arrays, version)


def unpacked(stored: Stored, forms: Forms) -> Stepper:
    """Undo `packed`, checking whatever the policy relies on."""
    content = stored.content
    require(len(content["costs"]["tests"]) <= _MOST_TESTS, "too many tests")
    costs = CostSpec.from_dict(content["costs"])
    columns = with_spans(unpack_columns(content["columns"]), content.get("spans", {}))
    columns = with_spans(columns, content.get("usual", {}), "usual")
    tariff = Tariff(costs, columns, unpack_classes(content["classes"]))
    former = (
        Tariff(CostSpec.from_dict(content["former"]), columns, tariff.classes)
        if "former" in content
        else None
    )
    require(
        former is None or (former.moves, former.verdicts) == (tariff.moves, tariff.verdicts),
        "two price lists",
    )
    stepper = forms[content["form"]].unpack(stored, former or tariff, _fallback(stored, tariff))
    stepper.tariff, stepper.former, stepper.layout = tariff, former, tuple(content.get("layout", ()))
    stepper.reason, stepper.assumption = content.get("reason", ""), content.get("assumption", "")
    texts = stepper.reason, stepper.assumption, *stepper.layout
    require(all(isinstance(text, str) for text in texts), "a name is not text")
    return stepper


def _fallback(stored: Stored, tariff: Tariff) -> Fallback:
    classes = len(tariff.classes)
    likelihoods = stored.probabilities("likelihoods", (len(tariff.columns), None, classes), axis=None)
    require(likelihoods.shape[1] >= max(column.size for column in tariff.columns), "too few likelihoods")
    verdicts, precedence = len(tariff.verdicts), None
    if "precedence" in stored.arrays:
        precedence = stored.integers("precedence", (verdicts,), 0, verdicts)
        require(
            len(set(precedence)) == verdicts and precedence[:classes].max() < classes, "ties have no order"
        )
    return Fallback(likelihoods, stored.floats("outcomes", (classes, verdicts)), precedence)
