"""The upper bound: a sawtooth on the host, lowered by HSVI's trials."""
