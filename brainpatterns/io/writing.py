"""Saving a volume as NIfTI."""

from pathlib import Path

import numpy as np

from brainpatterns.errors import InputError
from brainpatterns.geometry.volume import Volume
from brainpatterns.io.atomic import replacing


def write_volume(volume: Volume, path: str | Path) -> None:
    """Write `.nii` or `.nii.gz` atomically: integers as they are, anything else as float32.

    Examples
    --------
    >>> api.write_volume(api.predict(model, demo.patient).map, "map.nii.gz")
    """
    # Slicer starts without these. The standard gzip takes half a second over a 1 mm map.
    import nibabel
    from isal import igzip

    name = Path(path).name.lower()
    if not name.endswith((".nii", ".nii.gz")):
        raise InputError(f"Cannot write {path}: volumes are saved as NIfTI. End the name in .nii or .nii.gz.")
    array = volume.array if volume.array.dtype.kind in "iu" else volume.array.astype(np.float32, copy=False)
    image = nibabel.Nifti1Image(array, volume.affine, dtype=array.dtype)
    image.header.set_xyzt_units("mm")
    image.set_sform(volume.affine, "scanner")
    # A qform cannot hold shear. Left unset, it cannot contradict the sform.
    image.set_qform(volume.affine, "scanner")
    if not np.allclose(image.get_qform(), volume.affine, rtol=0, atol=1e-3):
        image.set_qform(None)
    with replacing(path) as stream:
        if name.endswith(".gz"):
            with igzip.IGzipFile("", "wb", compresslevel=1, fileobj=stream, mtime=0) as packed:
                packed.write(image.to_bytes())
        else:
            stream.write(image.to_bytes())
