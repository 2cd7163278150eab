"""Learning from arrays: the estimator, with its adjustment for covariates and its calibration."""
