"""Compare POMDP and AO* policies on the Pima diabetes data, under one cost specification."""

from pomdpcls import DiagnosisClassifier, compare, data

X, y, costs = data.load("pima")

comparison = compare(X, y, costs, ["rdbc", "ao-star", "sp-l"], splits=3)
print(comparison, end="\n\n")
print("BDeltaCost over the splits:", comparison.wins.loc["rdbc"], sep="\n", end="\n\n")

# AO* is optimal on the cases that it has seen, which says little about new ones.
exact = DiagnosisClassifier(costs, method="ao-star").fit(X, y)
print(f"AO* costs {exact.solution_.expected_cost:.2f} per case on its own training data,")
print(f"and {comparison.means.loc['ao-star', 'total_cost']:.2f} on held-out cases.")
