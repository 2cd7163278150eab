"""Running one job per scan, and keeping what the jobs return."""
