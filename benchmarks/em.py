"""One EM iteration of the RDBC beside hmmlearn's, on 10,240 sequences of 8 steps with 10 states.

hmmlearn has one transition matrix where the RDBC has one for each test, so its task is the smaller.
"""

import argparse
import logging
import time
from collections.abc import Callable

import numpy as np
from hmmlearn.hmm import CategoricalHMM

from pomdpcls._base.devices import choose_devices
from pomdpcls.models._em.blocks import case_blocks
from pomdpcls.models._em.loop import EM
from pomdpcls.models._em.parameters import initial, pseudo_counts

TESTS, RESULTS, STATES, ORDERS = 8, 5, 10, 20


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=512)
    parser.add_argument("--device")
    options = parser.parse_args()
    random, iterations = np.random.default_rng(0), 30
    codes = random.integers(RESULTS, size=(options.cases, TESTS), dtype=np.int8)
    em = EM(case_blocks(codes, np.ones((options.cases, 1)), ORDERS, random), choose_devices(options.device))
    prior = pseudo_counts([STATES], STATES, [RESULTS] * TESTS, 0.1, chain=True)
    start = initial(prior, random)
    cold, *warm = (seconds(lambda: em.run(start, prior, -np.inf, iterations)) for _ in range(6))
    ours = np.median(warm) / iterations

    symbols = random.permuted(np.repeat(codes + RESULTS * np.arange(TESTS), ORDERS, axis=0), axis=1)
    lengths = [TESTS] * len(symbols)
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    peer = CategoricalHMM(STATES, n_iter=3, tol=-np.inf, implementation="scaling", random_state=0)
    theirs = np.median([seconds(lambda: peer.fit(symbols.reshape(-1, 1), lengths)) for _ in range(3)]) / 3

    print(f"{len(symbols):,} sequences × {TESTS} steps × {STATES} states, one iteration")
    print(f"  pomdpcls {1e3 * ours:7.1f} ms, after {cold - ours * iterations:.1f} s of compilation")
    print(f"  hmmlearn {1e3 * theirs:7.1f} ms, {theirs / ours:.0f} times as long")


if __name__ == "__main__":
    main()
