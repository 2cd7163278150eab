"""A scan's maps in the reference's space, where pictures of different people can be compared."""

from dataclasses import replace

import numpy as np

from brainpatterns.geometry.projection import SurfaceView, surface_views
from brainpatterns.geometry.resample import resample
from brainpatterns.geometry.volume import Volume
from brainpatterns.model.maps import Overlay
from brainpatterns.preprocess.reference import Reference


def on_reference(overlay: Overlay, to_scan: np.ndarray, reference: Reference) -> Overlay:
    neutral = np.float32(overlay.scale.neutral)
    relative = Volume(overlay.volume.array - neutral, overlay.volume.affine)
    moved = resample(relative, reference.template.grid, to_scan)
    return replace(overlay, volume=Volume(moved.array + neutral, moved.affine))


def surfaces_of(overlay: Overlay, reference: Reference) -> list[SurfaceView]:
    """Of a map that is `on_reference`, with their values on its scale."""
    neutral = overlay.scale.neutral
    views = surface_views(overlay.shown.array - neutral, reference.template, reference.tissue)
    return [replace(view, values=view.values + neutral) for view in views]
