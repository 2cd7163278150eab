"""Labelmaps, the names of their regions, AAL and the presets."""
