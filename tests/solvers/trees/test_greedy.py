import math
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import Plain, random_problem, toy

from pomdpcls.solvers import AOStar, Greedy

seeds = st.integers(0, 10**6)
SCORES = {
    "infogain": lambda gain, price: gain,
    "norton": lambda gain, price: gain / price,
    "tan": lambda gain, price: gain * gain / price,
    "nunez": lambda gain, price: (2**gain - 1) / (price + 1),
}


@pytest.mark.parametrize("laplace", [False, True])
@pytest.mark.parametrize("criterion", [*SCORES, *(f"mc-{name}" for name in SCORES), "voi"])
def test_the_toy_gives_the_policies_of_chapter_3(criterion, laplace):
    plain = Plain(toy().rows, toy().costs, laplace)
    policy = Greedy(criterion).solve(plain.model, plain.spec).policy
    assert policy.evaluate(plain.X, plain.y).total_cost == pytest.approx(28.99 if criterion in SCORES else 22)


def test_voi_stops_too_early_on_xor_and_infogain_does_not():
    rows = [{"a": a, "b": b, "y": "pq"[a != b]} for a in "uv" for b in "uv"] * 5
    plain = Plain(rows, {"tests": {"a": 1, "b": 2}, "outcomes": {"p": {"q": 100}, "q": {"p": 100}}})
    costs = [
        solver.solve(plain.model, plain.spec).expected_cost
        for solver in (Greedy(), Greedy("infogain"), AOStar())
    ]
    assert costs == pytest.approx([50, 3, 3])


@given(
    seeds,
    st.booleans(),
    st.sets(st.sampled_from(["groups", "rewards", "refer", "budget", "panel", "missing"])),
)
def test_voi_matches_the_plain_version(seed, laplace, features):
    plain = random_problem(seed, *features, laplace=laplace)

    def rule(state):
        best, chosen = plain.stop(state)[0], None
        for move in plain.moves(state):
            if (value := plain.value(state, move, lambda child: plain.stop(child)[0])) < best - 1e-9:
                best, chosen = value, move
        return chosen

    assert Greedy().solve(plain.model, plain.spec).expected_cost == pytest.approx(plain.cost(rule))


def entropy(rows):
    return -sum(n * math.log2(n / len(rows)) for n in Counter(row["y"] for row in rows).values())


def most_informative(plain, state, criterion):
    rows, best, chosen = plain.matching(state), -1, None
    splits = {
        m: [plain.matching(s) for _, _, s in plain.results(state, m)] for m in plain.moves(state) if rows
    }
    if entropy(rows) == 0 or all(sum(len(part) >= 2 for part in parts) < 2 for parts in splits.values()):
        return None
    for move, parts in splits.items():
        gain = round(entropy(rows) - sum(map(entropy, parts)), 11) / len(rows)
        score = SCORES[criterion](gain, plain.price(state[1], move[0]))
        if sum(map(bool, parts)) > 1 and score > best + 1e-12:
            best, chosen = score, move
    return chosen


@pytest.mark.parametrize("criterion", SCORES)
@settings(max_examples=10)
@given(seeds, st.booleans())
def test_the_mc_forms_match_the_plain_version(criterion, seed, laplace):
    plain = random_problem(seed, "groups", laplace=laplace)

    def value(state):
        move = most_informative(plain, state, criterion)
        return min(plain.stop(state)[0], plain.value(state, move, value) if move else math.inf)

    assert Greedy(f"mc-{criterion}").solve(plain.model, plain.spec).expected_cost == pytest.approx(
        value(plain.root)
    )


@pytest.mark.parametrize("criterion", SCORES)
@settings(max_examples=10)
@given(seeds, st.booleans())
def test_the_c45_forms_match_the_plain_version(criterion, seed, laplace):
    plain = random_problem(seed, rows=70, laplace=laplace)

    def grown(state):
        """The errors before pruning, the pessimistic errors after it, and the total cost of the cases."""
        rows = plain.matching(state)
        majority = max(plain.classes, key=[row["y"] for row in rows].count)
        errors, size = sum(row["y"] != majority for row in rows), len(rows)
        rate = (errors + laplace) / (size + 2 * laplace)
        feared = size * (rate + 1.15 * math.sqrt(rate * (1 - rate) / size)) + 0.5
        leaf = feared, sum(plain.outcome(row, majority) for row in rows)
        if not (move := most_informative(plain, state, criterion)):
            return errors, *leaf
        children = [grown(child) for _, _, child in plain.results(state, move) if plain.matching(child)]
        below, feared_below, cost = map(sum, zip(*children, strict=True))
        if below >= errors:
            return errors, *leaf
        return below, *(
            leaf if feared_below >= feared else (feared_below, cost + size * plain.price((), move[0]))
        )

    policy = Greedy(criterion).solve(plain.model, plain.spec).policy
    assert policy.evaluate(plain.X, plain.y).total_cost == pytest.approx(grown(plain.root)[2] / 70)


@pytest.mark.parametrize(("laplace", "verdict"), [(False, "q"), (True, "p")])
def test_a_branch_that_no_case_took_gets_its_parents_verdict_unless_laplace_speaks(laplace, verdict):
    counts = {"uwp": 60, "uup": 60, "uvp": 60, "vup": 10, "vvq": 40}
    rows = [dict(zip(("a", "b", "y"), key, strict=True)) for key in Counter(counts).elements()]
    plain = Plain(rows, {"tests": {"a": 1, "b": 3}, "outcomes": {"p": {"q": 110}, "q": {"p": 100}}}, laplace)
    policy = Greedy("mc-norton").solve(plain.model, plain.spec).policy
    assert policy.diagnose({"a": "v", "b": "w"}.get).iloc[0].tolist() == [verdict, ("a", "b"), 4]
