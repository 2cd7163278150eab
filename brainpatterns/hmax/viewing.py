"""One S1 or C1 image of a scan, to look at. No model is needed."""

from itertools import islice

import numpy as np

from brainpatterns.errors import InputError
from brainpatterns.geometry.resample import resample
from brainpatterns.geometry.volume import Grid, Volume
from brainpatterns.hmax.gabor import BANDS, ORIENTATIONS, VOXEL_MM
from brainpatterns.hmax.layers import Layers
from brainpatterns.io.reading import VolumeSource, read_volume
from brainpatterns.preprocess.registration import check_extent


def hmax_layer(
    source: VolumeSource, layer: str, band: int, theta: int = 0, phi: int = 0, larger: bool = False
) -> Volume:
    """A scan's "S1" or "C1" image on a 2 mm grid, with its intensity relative to the head's mean.

    `band` is 1 to 8, the angles are 0, 45, 90 or 135 degrees, and `larger` picks S1's second filter.

    Examples
    --------
    >>> api.hmax_layer(demo.patient, "C1", band=2, phi=90).name
    'C1 band 2'
    """
    angles = (theta if phi else 0, phi)
    if layer not in ("S1", "C1") or not 1 <= band <= len(BANDS) or angles not in ORIENTATIONS:
        raise InputError("Choose the layer S1 or C1, a band from 1 to 8, and angles of 0, 45, 90 or 135.")
    scan = read_volume(source)
    check_extent(scan)
    image = resample(scan, Grid.covering(scan.grid.corners, VOXEL_MM))
    level = np.abs(image.array[image.array > image.array.mean()]).mean()
    layers, chosen = Layers(image.array / level), BANDS[band - 1]
    responses = layers.c1(chosen) if layer == "C1" else layers.s1(chosen.filters[larger])
    response = next(islice(responses, ORIENTATIONS.index(angles), None))
    return Volume(response.copy(), image.affine, f"{layer} band {band}")
