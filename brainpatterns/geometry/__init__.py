"""Volumes in RAS millimetres, and moving them between grids."""
