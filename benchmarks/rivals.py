"""What a data scientist would build from scikit-learn alone. Every choice is made on the training rows.

`tree` is blind to prices, and has the size that cross-validates cheapest. `panel` orders one set of tests for
everybody. `cascade` orders the same tests one by one, and stops when going on does not pay.
"""

import warnings
from typing import Any

import numpy as np
from problems import Task
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from pomdpcls import Cases
from pomdpcls._costs.tariff import Tariff
from pomdpcls._tables.cases import binned_like

NAMES = ("tree", "panel", "cascade")
MOST_STAGES = 12
TREE_SIZES = (2, 3, 4, 6, 9, 14, 22, 36, 60, 100)


class Rivals:
    """The rivals on one split. Gaps are filled with the training median, and a missing test is free."""

    def __init__(self, task: Task) -> None:
        training = Cases.from_table(task.X.iloc[task.train], task.y.iloc[task.train], task.levels[0])
        cases = binned_like(training, task.X, task.y)
        self.tariffs = [Tariff(costs, cases.columns, cases.classes) for costs in task.levels]
        self.train, self.test, self.y = task.train, task.test, cases.labels.argmax(axis=1)
        self.present = ~np.isnan(cases.values)
        scaling = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
        self.X = scaling.fit(cases.values[self.train]).transform(cases.values)

    def costs(self) -> list[dict[str, float]]:
        """Return each rival's mean cost on the test rows, at each cost level."""
        with warnings.catch_warnings(action="ignore"):
            order = self._order()
            stages = [self._stage(order[:count]) for count in range(len(order) + 1)]
            losses = (tariff.outcome_matrix() for tariff in self.tariffs)
            found = [(self._tree(loss), *self._staged(order, stages, loss)) for loss in losses]
        return [dict(zip(NAMES, costs, strict=True)) for costs in found]

    def _bill(self, read: Any, rows: Any) -> Any:
        """What each row pays for the tests `read`, with their prerequisites and fees."""
        tariff = self.tariffs[0]
        done = (read | read @ tariff.requires) & self.present[rows]
        return done @ tariff.base + (done @ tariff.members) @ tariff.fees

    def _spent(self, tests: list[int], rows: Any) -> Any:
        return self._bill(self.tariffs[0].mask(tests), rows)

    def _sample(self) -> Any:
        """About 1,000 training rows, with each class's share of them but up to 50 of a rare one."""
        rows = np.random.default_rng(0).permutation(self.train)
        classes = (rows[self.y[rows] == label] for label in np.unique(self.y))
        return np.sort(np.concatenate([own[: max(50, 1000 * len(own) // len(rows))] for own in classes]))

    def _order(self) -> list[int]:
        """Add, again and again, the test that most lowers the logistic loss for its price."""
        rows, chosen = self._sample(), list[int]()
        y = np.unique(self.y[rows], return_inverse=True)[1]
        current = _surprise(np.tile(np.bincount(y) / len(y), (len(y), 1)), y)
        for _ in range(min(MOST_STAGES, self.X.shape[1])):
            offers = {}
            for test in set(range(self.X.shape[1])) - set(chosen):
                X = self.X[np.ix_(rows, [*chosen, test])]
                loss = _surprise(LogisticRegression(tol=1e-2).fit(X, y).predict_proba(X), y)
                price = (self._spent([*chosen, test], rows) - self._spent(chosen, rows)).mean()
                offers[test] = (current - loss - 1 / len(y)) / max(price, 1e-3), loss
            chosen.append(max(offers, key=offers.__getitem__))
            current = offers[chosen[-1]][1]
        return chosen

    def _stage(self, tests: list[int]) -> tuple[Any, Any]:
        """Class probabilities from these tests: out of fold for the training rows, and for the test rows."""
        y = self.y[self.train]
        if not tests:
            prior = np.bincount(y) / len(y)
            return np.tile(prior, (len(y), 1)), np.tile(prior, (len(self.test), 1))
        old, new = self.X[np.ix_(self.train, tests)], self.X[np.ix_(self.test, tests)]
        line = LogisticRegression(max_iter=200)
        options = {"min_samples_leaf": 3, "max_features": 0.7, "bootstrap": True, "oob_score": True}
        forest = ExtraTreesClassifier(40, random_state=0, **options).fit(old, y)
        lines = (
            cross_val_predict(line, old, y, cv=5, method="predict_proba"),
            line.fit(old, y).predict_proba(new),
        )
        forests = np.nan_to_num(forest.oob_decision_function_), forest.predict_proba(new)
        share = min(np.linspace(0, 1, 5), key=lambda s: _surprise(s * forests[0] + (1 - s) * lines[0], y))
        return share * forests[0] + (1 - share) * lines[0], share * forests[1] + (1 - share) * lines[1]

    def _staged(self, order: list[int], stages: list[tuple[Any, Any]], loss: Any) -> tuple[float, float]:
        """Return the costs of the panel and of the cascade."""

        def paid(count: int, part: int) -> Any:
            rows = (self.train, self.test)[part]
            return (
                self._spent(order[:count], rows) + loss[self.y[rows], (stages[count][part] @ loss).argmin(1)]
            )

        def stopping(count: int, part: int) -> Any:
            return self._spent(order[:count], self.train).mean() + (stages[count][part] @ loss).min(axis=1)

        panel = paid(min(range(len(stages)), key=lambda count: paid(count, 0).mean()), 1)
        ahead, cascade = stopping(len(order), 0), paid(len(order), 1)
        for count in reversed(range(len(order))):
            going_on = ExtraTreesRegressor(20, min_samples_leaf=15, random_state=0).fit(
                stages[count][0], ahead
            )
            stops = [stopping(count, part) <= going_on.predict(stages[count][part]) for part in (0, 1)]
            ahead = np.where(stops[0], stopping(count, 0), ahead)
            cascade = np.where(stops[1], paid(count, 1), cascade)
        return float(panel.mean()), float(cascade.mean())

    def _tree(self, loss: Any) -> float:
        def cost(leaves: int, old: Any, new: Any) -> float:
            tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=leaves, min_samples_leaf=3)
            tree.set_params(random_state=0).fit(self.X[old], self.y[old], loss.sum(axis=1)[self.y[old]])
            verdicts = (tree.decision_path(self.X[old]).T @ loss[self.y[old]]).argmin(axis=1)
            read = tree.decision_path(self.X[new]) @ (
                tree.tree_.feature[:, None] == np.arange(self.X.shape[1])
            )
            errors = loss[self.y[new], verdicts[tree.apply(self.X[new])]]
            return float((self._bill(read > 0, new) + errors).mean())

        folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(self.train, self.y[self.train]))
        size = min(TREE_SIZES, key=lambda n: sum(cost(n, self.train[a], self.train[b]) for a, b in folds))
        return cost(size, self.train, self.test)


def _surprise(probabilities: Any, y: Any) -> float:
    return float(-np.log(probabilities[np.arange(len(y)), y] + 1e-3).mean())
