"""RockSample, the scalable benchmark of Smith and Simmons (2004)."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from pomdpcls._base import InputError
from pomdpcls.models._pomdp.model import POMDP
from pomdpcls.models._pomdp.tables import check_size

_ROCKS_7_8 = ((2, 0), (0, 1), (3, 1), (6, 3), (2, 4), (3, 4), (5, 5), (1, 6))
_MOVES = {"north": (0, 1), "east": (1, 0), "south": (0, -1), "west": (-1, 0)}
_PRIZE, _BLUNDER = 10.0, -100.0


def rock_sample(
    size: int = 7, rocks: Sequence[tuple[int, int]] = _ROCKS_7_8, half_distance: float = 20.0
) -> POMDP:
    """Return RockSample[size, len(rocks)]; by default the usual RockSample[7,8], with 12,545 states.

    A rover starts in the middle of the west edge of a grid whose `rocks`, at (x, y), are each good or bad
    with equal chance. Sampling earns 10 on a good rock, which turns bad, and -10 on a bad one. Leaving by the
    east edge earns 10; leaving by another, or sampling bare ground, earns -100; each of these ends the run.
    A check of a rock is right with chance (1 + 2 ** (-distance / half_distance)) / 2.
    """
    spots = {(x, y) for x, y in rocks if 0 <= x < size and 0 <= y < size}
    if size < 1 or len(spots) != len(rocks) or not half_distance > 0:
        raise InputError("rocks must lie on different cells of the grid, and half_distance must be above 0")
    shape = (size, size, 2 ** len(rocks))
    end, actions = size * size * shape[2], len(_MOVES) + len(rocks) + 1
    check_size(end + 1, actions, 2)
    x, y, good = np.unravel_index(np.arange(end), shape)
    targets, rewards = np.tile(np.arange(end + 1), (actions, 1)), np.zeros((actions, end + 1))
    says_good = np.ones((actions, end + 1))
    for action, (right, up) in enumerate(_MOVES.values()):
        inside = (np.minimum(x + right, y + up) >= 0) & (np.maximum(x + right, y + up) < size)
        moved = np.ravel_multi_index((x + right, y + up, good), shape, mode="clip")
        targets[action, :end] = np.where(inside, moved, end)
        rewards[action, :end] = np.where(inside, 0, _PRIZE if right > 0 else _BLUNDER)
    targets[-1, :end], rewards[-1, :end] = end, _BLUNDER
    for rock, (rock_x, rock_y) in enumerate(rocks):
        is_good, distance = (good >> rock) & 1, np.hypot(x - rock_x, y - rock_y)
        says_good[len(_MOVES) + rock, :end] = 0.5 + (is_good - 0.5) * 2 ** (-distance / half_distance)
        here = np.flatnonzero(distance == 0)
        targets[-1, here] = here - (is_good[here] << rock)
        rewards[-1, here] = np.where(is_good[here], _PRIZE, -_PRIZE)
    start = np.append((x == 0) & (y == size // 2), False) / shape[2]
    return POMDP(
        [sparse.eye_array(end + 1, format="csr")[row] for row in targets],
        np.stack([says_good, 1 - says_good], axis=2),
        rewards,
        0.95,
        start,
        action_names=[*_MOVES, *(f"check-{rock}" for rock in range(len(rocks))), "sample"],
        observation_names=["good", "bad"],
    )
