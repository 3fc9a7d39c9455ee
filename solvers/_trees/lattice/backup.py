"""Backing up every state of the acyclic MDP, held as one tensor with an axis for each test.

An axis has a slot for each result and a last one for "not measured", so a backup is a sum along an axis.
The axes are split into two halves, which makes the tensor a matrix. A batch of its rows is backed up over
the first half's tests, transposed, and backed up over the second half's. Every state is then visited once,
and only whole rows are read. Values are held times their state's number of cases, plus one under Laplace.
"""

from functools import partial
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pomdpcls._base import Clock
from pomdpcls._base.arrays import Floats, even_split

_BATCH = 128


class Half(NamedTuple):
    """The states of some of the axes. A state's openings are the tests that it has not measured."""

    batches: Any  # (steps, batch) states with equally many openings, the fewest first
    openings: Any  # (steps,) how many
    tests: Any  # (states, axes) a state's openings come first
    children: Any  # (states, axes, slots) the last slot is "unavailable"; past the end if there is none
    done: Any  # (states,) a bit for each test that has a result


class Axes(NamedTuple):
    """What a backup needs to know of the tests."""

    prices: Any  # (tests, 2 ** tests) after each set of tests; infinite if not allowed
    results: Any  # (tests,) how many each can show
    gaps: Any  # (tests,) whether it can also be unavailable
    laplace: Any  # () 1 or 0


def solve_lattice(tables: Floats, imagined: Floats, axes: Axes, device: Any, clock: Clock) -> Floats | None:
    """Return every state's value, flat, or None if the clock expires first.

    `tables` (1 + verdicts, states) counts the cases of the fully measured states, and sums their cost under
    each verdict. `imagined` (1 + verdicts,) is what the Laplace correction adds to those.
    """
    outcomes, gaps = tuple((axes.results + axes.gaps).tolist()), bool(axes.gaps.any())
    middle = even_split([count + 1 for count in outcomes])
    halves = _half(axes, range(middle)), _half(axes, range(middle, len(outcomes)))
    with jax.enable_x64(True):
        tables, imagined, axes, halves = jax.device_put((tables, imagined, axes, halves), device)
        with clock.compiling():
            masses, values = _stop_values(tables, imagined, axes.laplace, outcomes, middle)
            values = _solve_rows(values, 0, masses, axes, *halves, gaps)
        for step in range(1, len(halves[0].batches)):
            if clock.expired():
                return None
            values = _solve_rows(values.block_until_ready(), step, masses, axes, *halves, gaps)
        return np.asarray(values).ravel()


def _half(axes: Axes, span: range) -> Half:
    tests = np.array(span, dtype=np.int32)
    results, gaps = axes.results[tests], axes.gaps[tests]
    lengths = results + gaps + 1
    states, strides = np.arange(lengths.prod()), lengths.prod() // lengths.cumprod()
    slots = states[:, None] // strides % lengths
    unmeasured = slots == lengths - 1
    plain = np.arange(axes.results.max())
    targets = np.column_stack([np.where(plain < results[:, None], plain, -1), np.where(gaps, results, -1)])
    children = states[:, None, None] + (targets - slots[:, :, None]) * strides[:, None]
    children = np.where(targets < 0, len(states), children).astype(np.int32)
    counts, batch = unmeasured.sum(axis=1), min(_BATCH, len(states))
    levels = [np.flatnonzero(counts == count) for count in range(len(tests) + 1)]
    # Padding repeats states, which then get the same value twice.
    batches = np.concatenate([np.resize(level, (-(-len(level) // batch), batch)) for level in levels])
    order = np.argsort(~unmeasured, axis=1, kind="stable")
    done = (slots < results) @ (1 << tests)
    return Half(batches, counts[batches[:, 0]], tests[order], children[states[:, None], order], done)


@partial(jax.jit, static_argnames=("outcomes", "middle"))
def _stop_values(
    tables: Array, imagined: Array, laplace: Array, outcomes: tuple[int, ...], middle: int
) -> tuple[Array, Array]:
    """Return every state's number of cases, and the value of its best verdict."""

    def spread(table: Array) -> Array:
        return _with_unmeasured(table, outcomes).reshape(prod(count + 1 for count in outcomes[:middle]), -1)

    def cheaper(part: Array, least: Array) -> Array:
        return jnp.minimum(least, spread(tables[part]) + imagined[part])

    masses = spread(tables[0])
    stops = lax.fori_loop(1, len(tables), cheaper, jnp.full(masses.shape, jnp.inf))
    return masses, stops * _ratio(masses + laplace, masses + imagined[0])


@partial(jax.jit, static_argnames="gaps", donate_argnames="values")
def _solve_rows(
    values: Array, step: Array, masses: Array, axes: Axes, first: Half, second: Half, gaps: bool
) -> Array:
    """Solve one batch of the first half's states, for every state of the second."""
    rows, back_up = first.batches[step], partial(_back_up, axes, gaps)
    block_masses = masses[rows].T

    def solve_columns(inner: Array, block: Array) -> Array:
        solved = back_up(second, inner, block, block_masses, first.done[rows])
        return block.at[second.batches[inner]].set(solved)

    block = back_up(first, step, values, masses, second.done).T
    return values.at[rows].set(lax.fori_loop(0, len(second.batches), solve_columns, block).T)


def _with_unmeasured(table: Array, outcomes: tuple[int, ...]) -> Array:
    """Append to each axis the sum along it."""
    for axis in reversed(range(len(outcomes))):
        table = table.reshape(prod(outcomes[:axis]), outcomes[axis], -1)
        total = sum(table[:, slot : slot + 1] for slot in range(outcomes[axis]))
        table = jnp.concatenate([table, total], axis=1)  # type: ignore[list-item]
    return table


def _back_up(
    axes: Axes, gaps: bool, half: Half, step: Array, values: Array, masses: Array, done: Array
) -> Array:
    """Return a batch's rows of `values` after trying each opening. `done` belongs to the columns."""
    rows = half.batches[step]
    if not half.tests.shape[1]:
        return values[rows]
    cases, behind = masses[rows], half.done[rows, None] + done

    def attempt(opening: Array, best: Array) -> Array:
        tests, children = half.tests[rows, opening, None], half.children[rows, opening].T
        future = sum(_rows(values, child) for child in (children if gaps else children[:-1]))
        available = cases + axes.laplace * axes.results[tests]
        paying = available - _rows(masses, children[-1]) if gaps else available
        price = axes.prices[tests, behind]
        share = _ratio(cases + axes.laplace, available + axes.laplace * axes.gaps[tests])
        return jnp.where(price < jnp.inf, jnp.minimum(best, (price * paying + future) * share), best)

    return lax.fori_loop(0, half.openings[step], attempt, values[rows])


def _rows(table: Array, rows: Array) -> Array:
    return table.at[rows].get(mode="fill", fill_value=0)


def _ratio(above: Array, below: Array) -> Array:
    return above / jnp.maximum(below, 1e-300)
