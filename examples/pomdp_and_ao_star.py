"""PBVI and AO* on counts and on an RDBC, with the same bins, and where two of their policies part."""

import pandas as pd
from sklearn.model_selection import train_test_split

from pomdpcls import Cases, data
from pomdpcls.models import RDBC, EmpiricalModel
from pomdpcls.solvers import PBVI, AOStar, PointBased

X, y, costs = data.load("pima")
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=1 / 3, stratify=y, random_state=0)
cases = Cases.from_table(X_train, y_train, costs, bins="infogain:3")

# Both planners on both kinds of model. On one model they agree; it is the model that makes the difference.
models = {"counts": EmpiricalModel().fit(cases), "RDBC": RDBC(2, form="mixture", smoothing=1).fit(cases)}
solutions = {
    (name, type(solver).__name__): solver.solve(model, costs)
    for name, model in models.items()
    for solver in (AOStar(), PBVI())
}
policies = {key: solution.policy for key, solution in solutions.items()}
expected = {key: solution.expected_cost for key, solution in solutions.items()}

# The RDBC is also a general POMDP, which any solver can take.
general = PointBased(time_limit=5).solve(models["RDBC"].to_pomdp(costs, repeats=False))
policies["RDBC", "PointBased"] = models["RDBC"].policy_from(general, costs)
expected["RDBC", "PointBased"] = general.upper

held_out = {key: policy.evaluate(X_test, y_test).total_cost for key, policy in policies.items()}
print(pd.DataFrame({"under its model": expected, "on new cases": held_out}).round(2), end="\n\n")

# Two policies part where one orders a test that the other does without, or where their verdicts differ.
first, second = (policies[key].diagnose(X_test) for key in (("counts", "AOStar"), ("RDBC", "PBVI")))
tests = list(zip(first["tests"].map(set), second["tests"].map(set), strict=True))
partings = pd.DataFrame(
    {
        "only AO* on counts orders": [", ".join(sorted(one - other)) or "-" for one, other in tests],
        "only PBVI on the RDBC orders": [", ".join(sorted(other - one)) or "-" for one, other in tests],
        "AO* says": first["prediction"].to_numpy(),
        "PBVI says": second["prediction"].to_numpy(),
    }
)
print(partings.value_counts().rename("cases").reset_index().head(10).to_string(index=False))
