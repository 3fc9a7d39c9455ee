"""From a POMDP to the problem that the bounds work on. Nothing here changes what it is given."""
