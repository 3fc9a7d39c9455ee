"""From a pump's logs to a maintenance policy, set beside today's rule. The pump's figures are made up."""

import numpy as np

from pomdpcls.models import POMDP
from pomdpcls.solvers import PointBased

# The true pump, which only writes the logs and scores the result.
wear = [[0.93, 0.06, 0.01], [0, 0.88, 0.12], [0, 0, 1]]
sounds = [[0.8, 0.17, 0.03], [0.35, 0.5, 0.15], [0.1, 0.3, 0.6]]
pump = POMDP(
    transitions=[wear, [[0.97, 0.03, 0]] * 3],
    observations=sounds,
    rewards=[[10, 6, -4], [-20, -22, -40]],
    discount=0.95,
    start=[1, 0, 0],
    state_names=["sound", "worn", "failed"],
    action_names=["run", "overhaul"],
    observation_names=["quiet", "hum", "rattle"],
)
random = np.random.default_rng(0)
logs = pump.rollouts(lambda beliefs, step: random.binomial(1, 0.1, len(beliefs)), episodes=300, steps=60)
logs["reward"] += random.normal(0, 5, len(logs))
past, held_out = logs[logs["episode"] < 250], logs[logs["episode"] >= 250]

learned = POMDP.fit(past.drop(columns="state"), states=3, discount=0.95)
print(
    f"Held-out log-likelihood: {learned.score(held_out):.3f}; the true pump's is {pump.score(held_out):.3f}."
)

solution = PointBased(precision=0.01).solve(learned)
print(
    f"Overhaul once the chance of the worst state is {solution.thresholds('overhaul', 's2')['from'][0]:.0%}."
)

planned = pump.evaluate(solution.policy, believed=learned)
today = pump.evaluate(lambda beliefs, step: "overhaul" if step % 12 == 11 else "run")
best = PointBased(precision=0.01).solve(pump)
print(f"On the true pump the plan earns {planned.value:.1f} ± {planned.error:.1f}.")
print(f"An overhaul every 12 steps earns {today.value:.1f}, and no policy earns more than {best.upper:.1f}.")
