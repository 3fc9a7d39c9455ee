"""Fit an RDBC to the Pima data, ask it about a case, plan on it by PBVI, and score the policy."""

from sklearn.model_selection import train_test_split

from pomdpcls import Cases, data
from pomdpcls.models import RDBC
from pomdpcls.solvers import PBVI

X, y, costs = data.load("pima")
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=1 / 3, stratify=y, random_state=0)
cases = Cases.from_table(X_train, y_train, costs, bins="quantile:5")

model = RDBC(states={"healthy": 6, "diabetes": 5}, restarts=1, blur=0.12).fit(cases)
first, *_, last = model.history_
print(f"EM raised its objective from {first:.3f} to {last:.3f} in {len(model.history_)} iterations")

for results in ({}, {"age": 52}, {"age": 52, "glucose": 160}):
    chances = dict(zip(model.classes_, model.predict_proba([results])[0], strict=True))
    print(f"P(diabetes | {results}) = {chances['diabetes']:.2f}")

solution = PBVI().solve(model, costs)
score = solution.policy.evaluate(X_test, y_test)
print(f"Cost per case: {solution.expected_cost:.1f} under the model, {score.total_cost:.1f} on new cases")
print(solution.policy.diagnose(X_test.head()))
