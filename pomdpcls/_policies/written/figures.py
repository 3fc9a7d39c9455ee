"""Giving a written protocol the figures of past cases. What it decides stays as it is."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pomdpcls._base.arrays import Floats
from pomdpcls._costs.net import net_costs
from pomdpcls._costs.tariff import Tariff
from pomdpcls._policies.fallback import Fallback, counted_likelihoods
from pomdpcls._policies.walk import table_for
from pomdpcls._policies.written.stepper import WrittenStepper
from pomdpcls._tables.bins import MOST_RESULTS, Column
from pomdpcls._tables.cases import Cases
from pomdpcls._tables.columns import column_of, merged_words
from pomdpcls._tables.cuts import learn_column
from pomdpcls._tables.labels import read_amounts, read_classes
from pomdpcls._tables.spellings import case_counts, dash_is_result, positions
from pomdpcls._tables.usual import with_usual

_BINS = "adaptive:8"  # for saying what other tests would save


def informed(stepper: WrittenStepper, X: Any, y: Any) -> WrittenStepper:
    """Return the protocol with counts at every exit, and with the classes spelled as in `y`."""
    table, costs = table_for(stepper, X), stepper.tariff.costs
    found, indices = read_classes(y, table.index)
    spelt = {costs.priced_class(label): label for label in found}
    classes = tuple(spelt.get(costs.priced_class(label), label) for label in stepper.tariff.classes)
    labels = np.eye(len(classes))[np.array(list(map(classes.index, found)))[indices]]
    series = [column.meaning.checked(column_of(table, column.name)) for column in stepper.tariff.columns]
    columns = tuple(_learned(*pair, labels) for pair in zip(stepper.tariff.columns, series, strict=True))
    values = np.column_stack([column.values(cells) for column, cells in zip(columns, series, strict=True)])
    weights = np.ones(len(table))
    columns = tuple(with_usual(column, own, weights) for column, own in zip(columns, values.T, strict=True))
    cases = Cases(columns, classes, values, labels, weights, read_amounts(table, costs.amount_columns))
    stepper = copy.copy(stepper)
    stepper.tariff, net = (Tariff(own, columns, classes) for own in (costs, net_costs(costs)))
    stepper.fallback = Fallback(counted_likelihoods(cases), net.outcome_matrix(cases.typical_amounts))
    counts = {
        name: np.zeros((len(step.exits), len(classes))) for name, step in stepper.protocol.steps.items()
    }
    for name, _, rows, exit in stepper.passages(len(cases), lambda column, rows: values[rows, column]):
        counts[name][exit] += labels[rows].sum(axis=0)
    stepper.counts = counts
    return stepper


def _learned(written: Column, series: pd.Series, labels: Floats) -> Column:
    """Return a column's bins, of the kind that the protocol reads it as."""
    if not written.categories:
        numeric = written.kind == "number"
        cells = pd.Series(written.values(series)) if numeric else series
        learned = learn_column(written.name, cells, labels, _BINS)
        return learned if learned.span or not numeric else written
    seen = merged_words(series)[1]
    new = [word for word, at in zip(seen, positions(seen, written.categories), strict=True) if at is None]
    widened = (*written.categories, *new)[:MOST_RESULTS]
    reads_alike = all(rule(widened) == rule(written.categories) for rule in (dash_is_result, case_counts))
    return replace(written, categories=widened) if reads_alike else written
