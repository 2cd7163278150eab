"""Which group a brain scan resembles, how sure that is, and where the evidence lies."""

__version__ = "0.2.0"
