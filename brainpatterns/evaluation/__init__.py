"""Cross-validated studies: folds, metrics, baselines and the report."""
