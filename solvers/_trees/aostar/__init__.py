"""AO*, best-first and depth-first."""
