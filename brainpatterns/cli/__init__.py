"""The `brainpatterns` command."""
