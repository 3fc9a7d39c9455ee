"""The rules `rises` and `falls`: results that, moved one way, never take a case away from a verdict."""

import numpy as np

from pomdpcls._base import InputError, find
from pomdpcls._base.arrays import Indices
from pomdpcls._costs.rules import directions
from pomdpcls._costs.tariff import Tariff


def signs_of(tariff: Tariff) -> Indices:
    """Return (columns, verdicts): 1 where the verdict rises with the result, -1 where it falls, or 0."""
    signs = np.zeros((len(tariff.columns), len(tariff.verdicts)), np.intp)
    for key, name, title, sign in directions(tariff.costs.rules):
        if tariff.columns[column := tariff.column(title)].categories:
            raise InputError(
                f"rules: {key}: {title} holds words, which have no order; "
                "code them as numbers, and give the words as labels under [columns]"
            )
        if (verdict := find(name, tariff.verdicts)) is not None:  # a class that no case has is never given
            signs[column, verdict] = sign
    return signs
