"""The anytime solver for any POMDP: a `reduction`, a `layout`, two bounds and the `schedule` between them."""
