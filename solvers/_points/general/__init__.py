"""The anytime solver for any POMDP."""
