"""A map in the reference's space, where pictures of different people can be compared."""

from dataclasses import replace

import numpy as np

from brainpatterns.colours import Scale
from brainpatterns.geometry.projection import SurfaceView, surface_views
from brainpatterns.geometry.resample import resample
from brainpatterns.geometry.volume import Volume


def on_template(volume: Volume, scale: Scale, template: Volume, to_scan: np.ndarray | None = None) -> Volume:
    """A map on the grid of the reference's template, with its values on the scale."""
    relative = Volume(volume.array - np.float32(scale.neutral), volume.affine)
    return Volume(
        resample(relative, template.grid, to_scan).array * scale.unit + scale.neutral, template.affine
    )


def surfaces_of(placed: Volume, scale: Scale, template: Volume) -> list[SurfaceView]:
    """Of a map that is `on_template`."""
    views = surface_views(placed.array - scale.neutral, template)
    return [replace(view, values=view.values + scale.neutral) for view in views]
