"""Models say what tests will show."""

from typing import TYPE_CHECKING

from pomdpcls._lazy import lazy_names

if TYPE_CHECKING:
    from pomdpcls.models._empirical import EmpiricalModel
    from pomdpcls.models._pomdp import POMDP
    from pomdpcls.models._pomdp_rock_sample import rock_sample
    from pomdpcls.models._pomegranate import PomegranateModel
    from pomdpcls.models._rdbc import RDBC
    from pomdpcls.models._smoothed import SmoothedModel

__all__ = [
    "EmpiricalModel",
    "POMDP",
    "PomegranateModel",
    "RDBC",
    "SmoothedModel",
    "rock_sample",
]

__getattr__ = lazy_names(
    __name__,
    {
        "EmpiricalModel": "_empirical",
        "POMDP": "_pomdp",
        "PomegranateModel": "_pomegranate",
        "RDBC": "_rdbc",
        "SmoothedModel": "_smoothed",
        "rock_sample": "_pomdp_rock_sample",
    },
)
