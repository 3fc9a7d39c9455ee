"""Build a POMDP from arrays, solve it, act on the policy, and check its value by simulation."""

import numpy as np

from pomdpcls.models import POMDP
from pomdpcls.solvers import PointBased

# The tiger problem (Kaelbling, Littman and Cassandra 1998): opening a door starts the game afresh.
afresh = np.full((2, 2), 0.5)
tiger = POMDP(
    transitions=[np.eye(2), afresh, afresh],
    observations=[[[0.85, 0.15], [0.15, 0.85]], afresh, afresh],
    rewards=[[-1, -1], [-100, 10], [10, -100]],
    discount=0.95,
    state_names=["tiger-left", "tiger-right"],
    action_names=["listen", "open-left", "open-right"],
    observation_names=["hear-left", "hear-right"],
)

solution = PointBased(precision=1e-4).solve(tiger)
print(f"The optimal value is between {solution.lower:.4f} and {solution.upper:.4f}.")

belief = tiger.start
while (action := tiger.action_names[solution.policy(belief)]) == "listen":
    belief = tiger.update(belief, action, "hear-left")
    print(f"listen, hear-left: the tiger is on the left with chance {belief[0]:.3f}")
print(action)

totals = tiger.simulate(solution.policy, steps=200, episodes=5000)
print(f"Simulated, the policy earns {totals.mean():.1f} ± {totals.std() / len(totals) ** 0.5:.1f}.")
