"""Point-based solvers, which share one backup."""
