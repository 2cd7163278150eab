"""Preparing a scan for either method: the stored recipe, the reference and alignment."""
