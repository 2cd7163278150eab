"""What both methods learn with: a linear model of paired hemispheres, calibration and predictions."""
