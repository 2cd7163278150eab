"""Volumes with their geometry: reading, resampling, alignment and atlases."""
