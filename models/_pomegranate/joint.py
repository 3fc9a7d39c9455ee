"""The joint distribution of results and class in a pomegranate model, in NumPy.

Only parameters are read. pomegranate's own samplers use torch's global generator, and in version 1.1 a
diagonal `Normal` samples with its variances in the place of standard deviations.
"""

from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from pomegranate.bayes_classifier import BayesClassifier
from pomegranate.bayesian_network import BayesianNetwork
from pomegranate.distributions import Categorical, IndependentComponents, Normal
from pomegranate.gmm import GeneralMixtureModel
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from pomdpcls._base import InputError
from pomdpcls._base.arrays import ROUNDING, Floats, draw

Random = np.random.Generator


def joint_of(model: Any, columns: int, target: int | None) -> "Mixture | Network":
    """Return the joint distribution of a model that should have this many columns."""
    if not isinstance(model, BayesClassifier | BayesianNetwork):
        raise InputError(
            f"give a pomegranate BayesClassifier or BayesianNetwork, not a {type(model).__name__}"
        )
    if not model.d:
        raise InputError(f"this {type(model).__name__} is not fitted yet")
    if model.d != columns:
        raise InputError(f"the model has {model.d} columns or nodes, but {columns} are named")
    if isinstance(model, BayesClassifier) != (target is None):
        raise InputError("target names the class node of a BayesianNetwork; a BayesClassifier takes classes")
    return Mixture(model) if target is None else Network(model, target)


class Categoricals:
    """Independent categorical columns."""

    def __init__(self, distribution: Any) -> None:
        self._probs = _distributions(distribution.probs)
        # All columns are padded with zeros to one width.
        self.sizes = [int(np.flatnonzero(probs)[-1]) + 1 for probs in self._probs]

    def sample(self, size: int, random: Random) -> Floats:
        return np.column_stack([random.choice(len(p), size, p=p) for p in self._probs]).astype(float)

    def log_density(self, values: Floats) -> Floats:
        logs = _log(np.pad(self._probs, ((0, 0), (0, 1))))
        return logs[np.arange(len(logs)), np.minimum(values, logs.shape[1] - 1).astype(int)].sum(axis=1)


class Gaussian:
    """Jointly normal columns, whose size is given as 0."""

    def __init__(self, distribution: Any) -> None:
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

    def __init__(self, distribution: Any) -> None:
        self._parts = [_part(part) for part in distribution.distributions]
        self.sizes = [size for part in self._parts for size in part.sizes]

    def sample(self, size: int, random: Random) -> Floats:
        return np.hstack([part.sample(size, random) for part in self._parts])

    def log_density(self, values: Floats) -> Floats:
        ends = np.cumsum([len(part.sizes) for part in self._parts])
        pieces = zip(self._parts, np.split(values, ends[:-1], axis=1), strict=True)
        return np.sum([part.log_density(piece) for part, piece in pieces], axis=0)


class Mixture:
    """One of several parts. In a classifier the parts are the classes."""

    def __init__(self, distribution: Any) -> None:
        self._parts = [_part(part) for part in distribution.distributions]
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


def _part(distribution: Any) -> Any:
    kinds = {
        Categorical: Categoricals,
        Normal: Gaussian,
        IndependentComponents: Product,
        GeneralMixtureModel: Mixture,
    }
    if type(distribution) not in kinds:
        known = ", ".join(kind.__name__ for kind in kinds)
        raise InputError(f"cannot read a {type(distribution).__name__}; the distributions may be {known}")
    return kinds[type(distribution)](distribution)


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
