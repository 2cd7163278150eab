"""Cross-validated studies: the design, the driver, metrics and baselines."""
