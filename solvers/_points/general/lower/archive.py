"""The host's care of the plans on the device: putting some there, freeing rows, and fetching a policy.

A policy that follows its highest vector earns that vector's value only if the plans that each vector
continues with are in the set too. So a row is freed only when no plan in use leads to it.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from pomdpcls._base.arrays import Floats, Indices, padded
from pomdpcls._base.devices import Devices, replicate
from pomdpcls.solvers._points.general.lower.plans import Plans
from pomdpcls.solvers._points.general.lower.state import Archive, Shape


def holding(plans: Plans, pool: Indices, shape: Shape, devices: Devices) -> Archive:
    """Return an archive of a closed set of plans. `pool` (blocks, up to K) holds those to be used first."""
    count, places = len(plans.blocks), np.arange(shape.pool)
    rows = max(count, shape.pool)
    fields = [padded(plans.vectors, rows), *(padded(part, rows, np.int32) for part in plans[1:])]
    stamps = np.tile(-places.astype(np.float32), (len(pool), 1))
    rest = pool[:, places % pool.shape[1]].astype(np.int32), stamps, np.float32(1)
    free = _free_list(np.arange(count), shape.archive)
    return Archive(
        *_lengthened(replicate(fields, devices), shape.archive), *replicate((*free, *rest), devices)
    )


@partial(jax.jit, static_argnames="rows")
def _lengthened(fields: list[Array], rows: int) -> list[Array]:
    return [jnp.pad(part, [(0, rows - len(part))] + [(0, 0)] * (part.ndim - 1)) for part in fields]


def _free_list(live: Indices, rows: int) -> tuple[np.ndarray, np.int32]:
    free = np.delete(np.arange(rows, dtype=np.int32), live)
    return np.pad(free, (0, len(live)), constant_values=rows), np.int32(0)


def reached(archive: Archive, roots: Indices) -> Indices:
    """Return the rows that `roots` lead to, themselves included, in order."""
    successors = np.asarray(archive.successors)
    successors = successors[: max(roots.max(), successors.max()) + 1]
    size, width = successors.shape
    targets = np.concatenate([successors.ravel(), roots.ravel()], dtype=np.int32)
    starts = np.append(np.arange(size + 1) * width, len(targets)).astype(np.int32)
    edges = sparse.csr_array((np.ones(len(targets)), targets, starts), (size + 1, size + 1))
    return np.sort(breadth_first_order(edges, size, return_predecessors=False))[:-1]


def keeping(archive: Archive, live: Indices, devices: Devices) -> Archive:
    """Return the archive with all but these rows free."""
    free, taken = replicate(_free_list(live, len(archive.free)), devices)
    return archive._replace(free=free, taken=taken)


def with_larger_pool(archive: Archive, size: int, devices: Devices) -> Archive:
    """Return the archive with more places in use. They hold copies, which are the first to be replaced."""
    pool, stamps = (
        np.tile(np.asarray(archive.pool), size // archive.pool.shape[1]),
        np.asarray(archive.stamps),
    )
    stamps = np.pad(stamps, ((0, 0), (0, pool.shape[1] - stamps.shape[1])), constant_values=stamps.min() - 1)
    pool, stamps = replicate((pool, stamps), devices)
    return archive._replace(pool=pool, stamps=stamps)


def vectors_of(archive: Archive, rows: Indices) -> Floats:
    """Fetch some vectors, in parts of one size so that nothing is compiled again."""
    size, states = archive.pool.shape[1], archive.vectors.shape[1]
    vectors = np.empty((len(rows), states))
    for first in range(0, len(rows), size):
        part = rows[first : first + size]
        fetched = np.asarray(_take(archive.vectors, padded(part, size, np.int32)))
        vectors[first : first + size] = fetched[: len(part)]
    return vectors


@jax.jit
def _take(vectors: Array, rows: Array) -> Array:
    return vectors[rows]


def closed_set(archive: Archive, rows: Indices) -> Plans:
    """Fetch plans that lead only to each other, block by block."""
    blocks = np.asarray(archive.blocks)
    rows, numbers = rows[blocks[rows].argsort(kind="stable")], np.zeros(len(blocks), np.int32)
    numbers[rows] = np.arange(len(rows))
    actions, successors = (np.asarray(part)[rows] for part in (archive.actions, archive.successors))
    return Plans(vectors_of(archive, rows), actions, blocks[rows], numbers[successors])
