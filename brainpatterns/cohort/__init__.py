"""Subject tables and labels, and running one job per subject."""
