"""`RDBC.fit_sequences` on two long logs, one for each class, beside an HMM for each from hmmlearn.

Both run the same number of iterations from one start. hmmlearn takes a test with its result as one symbol,
and has one transition matrix where the RDBC has one for each test.
"""

import argparse
import logging

import numpy as np
from em import seconds
from hmmlearn.hmm import CategoricalHMM

from pomdpcls.models import RDBC

TESTS, RESULTS = 4, 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--states", type=int, default=5)
    parser.add_argument("--iterations", type=int, default=200)
    options = parser.parse_args()
    symbols = np.random.default_rng(0).integers(TESTS * RESULTS, size=(2, options.steps))
    logs = [[(f"t{symbol // RESULTS}", f"r{symbol % RESULTS}") for symbol in log] for log in symbols]
    model = RDBC(options.states, restarts=1, tolerance=0, max_iterations=options.iterations)
    cold, *warm = (seconds(lambda: model.fit_sequences(logs, ["ill", "well"])) for _ in range(4))
    ours, iterations = np.median(warm), len(model.history_)

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    print(f"2 logs × {options.steps:,} steps × {options.states} states, {iterations} iterations")
    print(f"  pomdpcls {ours:.2f} s, after {cold - ours:.1f} s of compilation")
    for implementation in ("log", "scaling"):  # its default, and its fastest
        peer = CategoricalHMM(options.states, n_iter=iterations, tol=-np.inf, implementation=implementation)
        theirs = sum(seconds(lambda: peer.fit(log[:, None])) for log in symbols)  # noqa: B023
        print(f"  hmmlearn ({implementation}) {theirs:.2f} s, {theirs / ours:.1f} times as long")


if __name__ == "__main__":
    main()
