"""A model and a solver of your own, from public names alone, compared with two built-in methods."""

import numpy as np

from pomdpcls import DiagnosisClassifier, Method, compare, data
from pomdpcls.models import HiddenStates, Model
from pomdpcls.solvers import AOStar, grow_tree


class Prototypes(Model):
    """Each class is one hidden state, which shows results as often as its cases did."""

    def fit(self, cases):
        sizes = [column.size for column in cases.columns]
        counts = np.zeros((len(sizes), len(cases.classes), max(sizes)))
        for table, size, codes in zip(counts, sizes, cases.codes.T, strict=True):
            table[:, :size] = 1 + cases.masses.T @ (codes[:, None] == np.arange(size))
        self.emissions_ = counts / counts.sum(axis=2, keepdims=True)
        self.start_ = cases.masses.sum(axis=0) / cases.weights.sum()
        return super().fit(cases)

    def as_hidden_states(self):
        return HiddenStates(self.start_, None, self.emissions_, labels=np.eye(len(self.classes_)))


class BestBuy:
    """Order the test that saves most for its price, for as long as one saves more than it costs."""

    def solve(self, model, costs):
        return grow_tree(model, costs, self.choose)

    def choose(self, class_probabilities, options):
        worthwhile = [option for option in options if option.saving > option.price + 1e-9]
        return min(worthwhile, key=lambda option: option.price / option.saving, default=None)


X, y, costs = data.load("pima")
own = Method(Prototypes(), BestBuy(), bins="quantile:4")
fitted = DiagnosisClassifier(costs, own).fit(X, y)
print(fitted.policy_.describe(depth=2), end="\n\n")

# Any model goes with any solver that can use its form.
exact = Method(Prototypes(), AOStar(), bins="quantile:2", name="prototypes, exact")
comparison = compare(X, y, costs, [own, exact, "voi-l"], splits=3)
print(comparison)
