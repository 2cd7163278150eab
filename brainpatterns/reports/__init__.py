"""A study's page and its figures."""
