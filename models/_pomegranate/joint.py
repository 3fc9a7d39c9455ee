"""The joint distribution of results and class in a pomegranate model, in NumPy.

Only parameters are read. pomegranate's own samplers use torch's global generator, and in version 1.1 a
diagonal `Normal` samples with its variances in the place of standard deviations.
"""

from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
from pomegranate.bayes_classifier import BayesClassifier
from pomegranate.bayesian_network import BayesianNetwork
from pomegranate.distributions import Categorical, IndependentComponents, Normal
from pomegranate.gmm import GeneralMixtureModel
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from pomdpcls._base import InputError
from pomdpcls._base.arrays import ROUNDING, Bools, Floats, draw

Random = np.random.Generator


def joint_of(model: Any, named: list[int], target: int | None) -> "Mixture | Network":
    """Return a model's joint distribution, given how many categories are `named` in each column, or 0."""
    if not isinstance(model, BayesClassifier | BayesianNetwork):
        raise InputError(
            f"give a pomegranate BayesClassifier or BayesianNetwork, not a {type(model).__name__}"
        )
    if not model.d:
        raise InputError(f"this {type(model).__name__} is not fitted yet")
    if model.d != len(named):
        raise InputError(f"the model has {model.d} columns or nodes, but {len(named)} are named")
    if isinstance(model, BayesClassifier) != (target is None):
        raise InputError("target names the class node of a BayesianNetwork; a BayesClassifier takes classes")
    if target is not None:
        return Network(model, target)
    # A column's categories are those that any part needs. Only then can each part drop its padding.
    return Mixture(model, Widths(named, Mixture(model, Widths(named)).sizes))


class Widths(NamedTuple):
    """For each column, the number of categories that are named, and the number to keep once that is known."""

    named: list[int]
    kept: list[int] | None = None

    def part(self, start: int, count: int) -> "Widths":
        """Return the widths of some columns."""
        return Widths(self.named[start : start + count], self.kept and self.kept[start : start + count])


class Categoricals:
    """Independent categorical columns. pomegranate pads them to one width, and smooths the padding too."""

    def __init__(self, distribution: Any, widths: Widths) -> None:
        probs = _distributions(distribution.probs)
        empty = _never_counted(probs, float(distribution.pseudocount), widths.named)
        ends = [int(np.flatnonzero(~row).max(initial=0)) + 1 for row in empty]
        self.sizes = widths.kept or [max(*pair) for pair in zip(ends, widths.named, strict=True)]
        probs *= np.arange(probs.shape[1]) < np.array(self.sizes)[:, None]
        self._probs = probs / probs.sum(axis=1, keepdims=True)

    def sample(self, size: int, random: Random) -> Floats:
        return np.column_stack([random.choice(len(p), size, p=p) for p in self._probs]).astype(float)

    def log_density(self, values: Floats) -> Floats:
        logs = _log(np.pad(self._probs, ((0, 0), (0, 1))))
        return logs[np.arange(len(logs)), np.minimum(values, logs.shape[1] - 1).astype(int)].sum(axis=1)


class Gaussian:
    """Jointly normal columns, whose size is given as 0."""

    def __init__(self, distribution: Any, widths: Widths) -> None:
        means, spread = _array(distribution.means), _array(distribution.covs)
        spread = spread if spread.ndim == 2 else np.eye(len(means)) * spread
        self._means, self._scales, self.sizes = means, np.sqrt(spread.diagonal()), [0] * len(means)
        if not self._scales.all():
            raise InputError("a Normal has a column of variance 0; leave that column out")
        # Standardised, so that columns in very different units do not look singular.
        self._normal = multivariate_normal(cov=spread / np.outer(self._scales, self._scales))

    def sample(self, size: int, random: Random) -> Floats:
        return self._normal.rvs(size, random).reshape(size, len(self.sizes)) * self._scales + self._means

    def log_density(self, values: Floats) -> Floats:
        logs = self._normal.logpdf((values - self._means) / self._scales)
        return np.atleast_1d(logs) - np.log(self._scales).sum()


class Product:
    """Independent parts, side by side."""

    def __init__(self, distribution: Any, widths: Widths) -> None:
        parts = distribution.distributions
        starts = np.cumsum([0, *(part.d or 1 for part in parts)]).tolist()
        self._parts = [
            _part(part, widths.part(at, part.d or 1)) for part, at in zip(parts, starts, strict=False)
        ]
        self.sizes = [size for part in self._parts for size in part.sizes]

    def sample(self, size: int, random: Random) -> Floats:
        return np.hstack([part.sample(size, random) for part in self._parts])

    def log_density(self, values: Floats) -> Floats:
        ends = np.cumsum([len(part.sizes) for part in self._parts])
        pieces = zip(self._parts, np.split(values, ends[:-1], axis=1), strict=True)
        return np.sum([part.log_density(piece) for part, piece in pieces], axis=0)


class Mixture:
    """One of several parts. In a classifier the parts are the classes."""

    def __init__(self, distribution: Any, widths: Widths) -> None:
        self._parts = [_part(part, widths) for part in distribution.distributions]
        self._priors, self.classes = _distributions(distribution.priors), len(self._parts)
        sizes = np.array([part.sizes for part in self._parts])
        if (sizes.any(axis=0) != sizes.all(axis=0)).any():
            raise InputError(
                "a column is categorical in one of the model's distributions and Gaussian in another"
            )
        self.sizes = sizes.max(axis=0).tolist()

    def sample(self, size: int, random: Random) -> Floats:
        counts = random.multinomial(size, self._priors)
        rows = [part.sample(count, random) for part, count in zip(self._parts, counts, strict=True)]
        return random.permutation(np.vstack(rows))

    def log_joint(self, values: Floats) -> Floats:
        return np.column_stack([part.log_density(values) for part in self._parts]) + _log(self._priors)

    def log_density(self, values: Floats) -> Floats:
        return logsumexp(self.log_joint(values), axis=1)


class Network:
    """A Bayesian network, one of whose nodes is the class."""

    def __init__(self, model: Any, target: int) -> None:
        nodes, self._target = list(model.distributions), target
        self._tables = [_distributions(None if node.probs is None else node.probs[0]) for node in nodes]
        self._parents = {
            place: [nodes.index(parent) for parent, child in model.edges if child is node]
            for place, node in enumerate(nodes)
        }
        self.sizes = [table.shape[-1] for table in self._tables]
        for node, table in enumerate(self._tables):
            if list(table.shape[:-1]) != [self.sizes[parent] for parent in self._parents[node]]:
                raise InputError(f"the table of node {node} does not fit its parents; check the edges' order")
        try:
            self._order = list(TopologicalSorter(self._parents).static_order())
        except CycleError:
            raise InputError("the network's edges go round in a circle") from None
        self.classes = self.sizes.pop(target)

    def sample(self, size: int, random: Random) -> Floats:
        values = np.zeros((len(self._tables), size), dtype=int)
        for node in self._order:
            probs = self._tables[node][tuple(values[self._parents[node]])]
            values[node] = draw(np.broadcast_to(probs, (size, probs.shape[-1])), random)
        return np.delete(values, self._target, axis=0).T.astype(float)

    def log_joint(self, values: Floats) -> Floats:
        logs = np.zeros((self.classes, len(values)))
        for label, total in enumerate(logs):
            nodes = np.insert(values.T.astype(int), self._target, label, axis=0)
            for node, table in enumerate(self._tables):
                total += _log(table)[tuple(nodes[[*self._parents[node], node]])]
        return logs.T


def _never_counted(probs: Floats, pseudocount: float, named: list[int]) -> Bools:
    """Return the cells (columns, width) that hold the pseudocount and no more.

    Counts are not kept after fitting. The least cells have none if several are equal, if the others then
    come to whole counts, or if the column's named categories end before them.
    """
    if not pseudocount or not probs.min():
        return probs == 0
    least, counts = np.isclose(probs, probs.min(), rtol=1e-5, atol=0), pseudocount * (probs / probs.min() - 1)
    whole = np.allclose(counts, counts.round(), rtol=1e-6, atol=1e-4)
    unnamed = np.arange(probs.shape[1]) >= np.array([count or np.inf for count in named])[:, None]
    lowest = np.isclose(probs, probs.min(axis=1, keepdims=True), rtol=1e-5, atol=0)
    return (least & (whole or least.sum() > 1)) | (lowest & unnamed)


def _part(distribution: Any, widths: Widths) -> Any:
    kinds = {
        Categorical: Categoricals,
        Normal: Gaussian,
        IndependentComponents: Product,
        GeneralMixtureModel: Mixture,
    }
    if type(distribution) not in kinds:
        known = ", ".join(kind.__name__ for kind in kinds)
        raise InputError(f"cannot read a {type(distribution).__name__}; the distributions may be {known}")
    return kinds[type(distribution)](distribution, widths)


def _array(tensor: Any) -> Floats:
    if tensor is None or not tensor.isfinite().all():
        raise InputError("the model is not fitted yet, or its parameters hold NaN")
    return tensor.detach().cpu().double().numpy()


def _distributions(tensor: Any) -> Floats:
    probs = _array(tensor)
    sums = probs.sum(axis=-1, keepdims=True)
    if (wrong := np.abs(sums - 1) > ROUNDING).any():
        raise InputError(f"a distribution of the model sums to {sums[wrong][0]:.4g}, not 1")
    return probs / sums


def _log(probs: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(probs)
