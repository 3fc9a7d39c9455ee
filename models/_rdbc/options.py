"""An RDBC's options, which `RDBC` explains, and their checks."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np

from pomdpcls._base import InputError, is_number, locate, require_whole
from pomdpcls.models._base import reading_of_gaps

MOST_STATES = 256  # of one class
# In all, and in a class, if no number is given. Twice as many gained nothing on the tuning problems.
_USUAL_STATES, _LEAST_USUAL = 64, 6


@dataclass(eq=False)
class TrainingOptions:
    states: int | Sequence[int] | Mapping[Any, int] | Literal["auto"] | None = 10
    _: KW_ONLY
    form: Literal["chain", "mixture"] = "chain"
    emissions: Literal["categorical", "gaussian"] = "categorical"
    missing: str = "uninformative"
    orders: int = 20
    restarts: int = 2
    average: bool = False
    smoothing: float = 0.1
    blur: float = 0.0
    tolerance: float = 1e-3
    max_iterations: int = 200
    fine_tune: int = 0
    distil: bool = False
    device: str | None = None
    random_state: int | None = 0


def check_options(options: TrainingOptions) -> None:
    """Refuse an option that is out of range."""
    if options.form not in ("chain", "mixture"):
        raise InputError(f'form must be "chain" or "mixture", not {options.form!r}')
    if options.emissions not in ("categorical", "gaussian"):
        raise InputError(f'emissions must be "categorical" or "gaussian", not {options.emissions!r}')
    informative = reading_of_gaps(options.missing) == "informative"
    if options.emissions == "gaussian" and (options.fine_tune or options.distil or informative):
        raise InputError('fine_tune, distil and informative gaps work on bins: use emissions="categorical"')
    for name, least in {"orders": 1, "restarts": 1, "max_iterations": 1, "fine_tune": 0}.items():
        require_whole(name, getattr(options, name), least)
    if options.distil and not options.fine_tune:
        raise InputError("distil learns by fine-tuning: give it some steps, such as fine_tune=400")
    for name, most in {"smoothing": 1e6, "blur": 1, "tolerance": 1e6}.items():
        if not is_number(value := getattr(options, name)) or not 0 <= value <= most:
            raise InputError(f"{name} must be a number from 0 to {most:g}, not {value!r}")


def state_counts(given: Any, classes: Sequence[Any]) -> list[int] | None:
    """Return each class's number of states, or None for "auto"."""
    if isinstance(given, str) and given == "auto":
        return None
    given = max(_USUAL_STATES // len(classes), _LEAST_USUAL) if given is None else given
    if isinstance(given, Mapping):
        counts = [given[list(given)[locate(c, given, f"states gives no number for {c!r}")]] for c in classes]
    else:
        counts = list(given) if np.ndim(given) else [given] * len(classes)
    if len(counts) != len(classes):
        names = ", ".join(map(str, classes))
        raise InputError(f"states gives {len(counts)} numbers for the {len(classes)} classes {names}")
    if not all(isinstance(count, Integral) and 1 <= int(count) <= MOST_STATES for count in counts):
        raise InputError(f'states must be "auto" or whole numbers from 1 to {MOST_STATES}, not {given!r}')
    return counts
