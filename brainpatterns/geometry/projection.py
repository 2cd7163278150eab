"""A map projected onto the lateral and medial surfaces of both hemispheres."""

from dataclasses import dataclass

import numpy as np

from brainpatterns.geometry.volume import Volume

DEPTH_MM = 14.0  # enough to cross the cortex and reach into its sulci
_SMOOTHING_MM = 2.5
_MARGIN = 2
_TISSUE = 0.6  # of the brain's median
_TITLES = ("Left lateral", "Left medial", "Right medial", "Right lateral")


@dataclass(frozen=True, eq=False)
class SurfaceView:
    """A picture indexed [rightward, upward] as the viewer sees it, in pixels of `spacing` mm.

    Attributes
    ----------
    ends
        "A" and "P", for the brain's front and back, as they lie from left to right.
    cover, height
        The brain is where `cover` is over 0.5, and `height` is how far it stands out there, in mm.
    values
        Whichever of the map's values lies furthest from 0, within `DEPTH_MM` behind the surface.
    anatomy
        The mean brain over that depth, from 0 to 1.
    """

    title: str
    ends: str
    spacing: float
    cover: np.ndarray
    height: np.ndarray
    values: np.ndarray
    anatomy: np.ndarray


def tissue_of(brain: Volume) -> np.ndarray:
    """A mean brain as the eye sees it: without the halo that blurring gives it, or the ventricles."""
    return brain.array > _TISSUE * np.median(brain.array[brain.array > 0])


def surface_views(values: np.ndarray, brain: Volume) -> list[SurfaceView]:
    """`brain` is a mean brain on a grid along R, A and S. The `values` share that grid."""
    from brainpatterns.geometry.resample import blur  # It brings scipy, which would slow Slicer's start.

    tissue = tissue_of(brain)
    spacing, inside = float(brain.grid.spacing[0]), np.pad(tissue, _MARGIN)
    solid = blur(Volume(inside, brain.affine), _SMOOTHING_MM).array
    middle = np.nonzero(inside)[0].mean()
    left, right = np.arange(int(np.ceil(middle - 0.5))), np.arange(int(middle + 0.5) + 1, len(inside))
    stack = np.stack(
        [
            solid,
            np.pad(values, _MARGIN),
            np.pad(brain.array / np.quantile(brain.array[tissue], 0.98), _MARGIN),
        ]
    )
    views = []
    for title, planes in zip(_TITLES, (left, left[::-1], right, right[::-1]), strict=True):
        rightward = planes[0] < planes[-1]  # Whoever looks that way has the brain's front on their left.
        seen = stack[:, planes, :: -1 if rightward else 1]
        views.append(SurfaceView(title, "AP" if rightward else "PA", spacing, *_projected(seen, spacing)))
    return views


def _projected(stack: np.ndarray, spacing: float) -> tuple[np.ndarray, ...]:
    """Along the first axis of each of the three images, which leads away from the viewer."""
    solid, values, brain = stack
    cover = solid.max(axis=0)
    # At the rim, where the brain is never half there, this finds the place where most of it is.
    depth = np.clip(1 - np.maximum.accumulate(solid) / np.maximum(cover, 1e-6), 0, 1).sum(axis=0)
    behind = np.arange(len(solid))[:, None, None] - depth
    within = (behind > -1) & (behind <= DEPTH_MM / spacing)
    furthest = np.take_along_axis(values * within, np.abs(values * within).argmax(axis=0)[None], 0)[0]
    weights = np.clip(behind + 1, 0, 1) * np.clip(DEPTH_MM / spacing - behind, 0, 1) * (brain > 0)
    anatomy = (brain * weights).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-6)
    return cover, (len(solid) - depth) * spacing, furthest, np.clip(anatomy, 0, 1)
