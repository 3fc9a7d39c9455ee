"""Numbers that a person can remember."""

import math
from typing import Any

import numpy as np

from pomdpcls._base.arrays import Floats

MOST_DIGITS = 10  # that are printed
_POWERS = np.array([float(10**power) for power in range(23)])  # all that float64 holds exactly


def as_printed(numbers: Floats) -> Floats:
    """Return numbers to the ten digits that are printed, so that a protocol can be followed to the letter."""
    return np.array([float(f"{number:.10g}") for number in numbers]) + 0.0  # and no -0


def is_narrow(dtype: Any) -> bool:
    """Tell whether a NumPy type is float32 or float16."""
    return dtype.kind == "f" and dtype.itemsize < 8


def as_typed(narrow: np.ndarray) -> Floats:
    """Widen floats to their shortest decimals: float32's 5.1 is 5.1, and not 5.0999999.

    Numbers of ordinary size are rounded to ever more digits, which is far quicker than going through text.
    """
    wide = narrow.astype(np.float64)
    with np.errstate(all="ignore"):
        powers = np.floor(np.log10(np.abs(wide)))
    ordinary = (powers >= -12) & (powers < np.finfo(narrow.dtype).precision)  # so the scales below are exact
    odd, left = np.isfinite(powers) & ~ordinary, np.flatnonzero(ordinary)
    wide[odd] = narrow[odd].astype(str).astype(np.float64)
    for digits in range(np.finfo(narrow.dtype).precision, 10):
        scales = _POWERS[digits - 1 - powers[left].astype(np.intp)]
        rounded = np.rint(wide[left] * scales) / scales
        same = rounded.astype(narrow.dtype) == narrow[left]
        wide[left[same]], left = rounded[same], left[~same]
    return wide


def roundest(low: float, high: float) -> float:
    """Return the roundest number from `low` up to, but not including, `high`."""
    middle, top = low / 2 + high / 2, math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(min(top + 1, 307), max(top - 10, -308), -1):
        for unit in (10.0**power, 10.0**power / 2):
            nearest = round(middle / unit)
            for number in as_printed(unit * np.array([nearest, nearest - 1.0])):
                if low <= number < high:
                    return float(number)
    return float(low)


def rounded_up(numbers: Floats, digits: int) -> Floats:
    """Return the least number of so many significant digits that is no less than each."""
    powers = np.floor(np.log10(np.abs(numbers).clip(1e-290))) + 1 - digits
    up, down = 10.0 ** (-powers).clip(0), 10.0 ** powers.clip(0)  # one is 1, and the other exact
    return np.ceil(numbers * up / down * (1 - np.sign(numbers) * 1e-14)) * down / up
