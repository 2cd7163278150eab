"""The simulated brain and cohort."""
