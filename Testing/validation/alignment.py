"""Reproduce the figures in docs/alignment.md: python Testing/validation/alignment.py DATA [PART...]

DATA holds t1_mni, t1_native and the simulated pet with their tables, keys_reference.nii.gz, colin27,
atlases and pet_templates. References come from the people who are not in t1_native.
"""

import argparse
import csv
import time
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from brainpatterns.errors import InputError, MisfitError
from brainpatterns.geometry.resample import blur, resample
from brainpatterns.geometry.volume import Grid, Volume
from brainpatterns.io.reading import read_volume
from brainpatterns.preprocess.alignment import Placement, place
from brainpatterns.preprocess.reference import Reference, build_reference, check_atlas_fits

FDG = "pet_templates/TemplateCtac8_8_2011.hdr"
SPECT = "pet_templates/SPECT.nii"


class Data:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.reference = cache(lambda cohort: build_reference(self.scans(cohort, tested=False, step=5)))

    def read(self, name: str) -> Volume:
        return read_volume(self.folder / name)

    def rows(self, cohort: str, tested: bool | None = None) -> list[dict[str, str]]:
        rows = list(csv.DictReader((self.folder / f"{cohort}.csv").read_text().splitlines()))
        if tested is None:
            return rows
        native = {row["id"] for row in self.rows("t1_native")}
        return [row for row in rows if (row["id"] in native) == tested]

    def scans(self, cohort: str, tested: bool | None = None, step: int = 1) -> list[Volume]:
        return [self.read(row["file"]) for row in self.rows(cohort, tested)[::step]]


def displaced(scan: Volume, seed: int, degrees: float = 15, distance: float = 30) -> Volume:
    """Turn and shift a scan's header, in random directions."""
    axis, direction = (v / np.linalg.norm(v) for v in np.random.default_rng(seed).normal(size=(2, 3)))
    middle = scan.grid.corners.mean(axis=0)
    motion = np.eye(4)
    motion[:3, :3] = Rotation.from_rotvec(degrees * axis, degrees=True).as_matrix()
    motion[:3, 3] = middle - motion[:3, :3] @ middle + distance * direction
    return Volume(scan.array, motion @ scan.affine, scan.name)


def rescanned(scan: Volume, seed: int) -> Volume:
    """A displaced scan, resampled to an upright grid."""
    moved = displaced(scan, seed)
    return resample(moved, Grid.covering(moved.grid.corners, 2.0))


def survey(title: str, scans: Iterable[Volume], reference: Reference) -> list[Placement | None]:
    placements, seconds = [], []
    for scan in scans:
        start = time.process_time()
        try:
            placements.append(place(scan, reference))
        except MisfitError:
            placements.append(None)
        seconds.append(time.process_time() - start)
    accepted = [placement for placement in placements if placement]
    fits = [placement.fit for placement in accepted]
    print(
        f"{title:42} accepted {len(accepted)}/{len(placements)}, moved {sum(p.moved for p in accepted)}, "
        + (f"fit {min(fits):.2f} to {max(fits):.2f}, " if fits else "")
        + f"median {np.median(seconds):.3f} s",
        flush=True,
    )
    return placements


def aligned(data: Data) -> None:
    for cohort in ("t1_mni", "pet"):
        scans, reference = data.scans(cohort), data.reference(cohort)
        survey(cohort, scans, reference)
        for degrees, distance in ((0, 3), (0, 4), (4, 0), (6, 0)):
            nudged = (displaced(scan, seed, degrees, distance) for seed, scan in enumerate(scans[::10]))
            survey(f"{cohort} off by {degrees}°, {distance} mm", nudged, reference)
    alone = build_reference([], data.read("keys_reference.nii.gz"))
    survey("t1_mni on keys_reference alone", data.scans("t1_mni"), alone)
    survey("FDG and SPECT templates on pet", map(data.read, (FDG, SPECT)), data.reference("pet"))
    survey("colin27", [data.read("colin27/ch2bet.nii.gz")], data.reference("t1_mni"))


def unaligned(data: Data) -> None:
    native = data.scans("t1_native")
    survey("t1_native", native, data.reference("t1_mni"))
    for title, cohort, scans in (
        ("t1_native", "t1_mni", native),
        ("pet", "pet", data.scans("pet", tested=True)),
    ):
        survey(f"{title}, tilted", map(rescanned, scans, range(len(scans))), data.reference(cohort))


def changes(scan: Volume) -> dict[str, dict[str, Callable[[], np.ndarray]]]:
    """Altered voxel values for a scan in MNI space."""
    array, random = scan.array, np.random.default_rng(0)
    where = scan.grid.to_world(np.moveaxis(np.indices(array.shape), 0, -1))
    x, y, z = np.moveaxis(where, -1, 0)
    level = np.percentile(array, 90)
    brain = blur(scan, 3).array > 0.25 * level
    lesion = np.linalg.norm(where - (35, -20, 20), axis=-1) < 30
    ventricles = np.linalg.norm((where - (0, -15, 16)) / (36, 55, 20), axis=-1) < 1

    def noise(sigma: float) -> np.ndarray:
        field = ndimage.gaussian_filter(random.normal(size=array.shape), sigma)
        return level * field / field.std()

    return {
        "diseased": {
            "60 mm empty lesion": lambda: array * ~lesion,
            "60 mm bright lesion": lambda: array + 2 * level * lesion,
            "165 ml ventricles": lambda: np.where(ventricles, np.minimum(array, 0.2 * level), array),
            "2 mm lost from every surface": lambda: ndimage.grey_erosion(
                array, footprint=ndimage.generate_binary_structure(3, 1)
            ),
            "40% loss behind y = -30": lambda: array * np.where((y < -30) & (z > -10), 0.6, 1),
            "40% loss in one hemisphere": lambda: array * np.where(x < 0, 0.6, 1),
            "12 mm more smoothing": lambda: blur(scan, 12 / 2.355).array,
            "30% noise": lambda: array + 0.3 * noise(0),
            "contrast squared": lambda: array**2,
            "shading of ±40%": lambda: array * (1 + y / 220),
        },
        "misfits": {
            "left half blank": lambda: array * (x > 0),
            "top half blank": lambda: array * (z < 10),
            "front half blank": lambda: array * (y < -20),
            "inverted": lambda: brain * np.maximum(1.3 * level - array, 0),
            "upside down": lambda: array[::-1, :, ::-1],
            "back to front": lambda: array[::-1, ::-1],
            "noise": lambda: np.abs(noise(0)),
            "brain-shaped noise": lambda: brain * np.abs(level + 0.3 * noise(2)),
            "brain-shaped blob": lambda: ndimage.gaussian_filter(brain * level, 2),
        },
    }


def altered(data: Data, kind: str) -> None:
    for cohort in ("t1_mni", "pet"):
        scans = data.scans(cohort, tested=True, step=10)
        made = [changes(scan)[kind] for scan in scans]
        for name in made[0]:
            versions = [
                Volume(change[name]().astype(np.float32), scan.affine)
                for scan, change in zip(scans, made, strict=True)
            ]
            if kind == "diseased":
                versions += [displaced(scan, seed) for seed, scan in enumerate(versions)]
            survey(f"{cohort}, {name}", versions, data.reference(cohort))


def diseased(data: Data) -> None:
    """Six people each, in place and displaced. All should be accepted."""
    altered(data, "diseased")


def misfits(data: Data) -> None:
    """None should be accepted."""
    altered(data, "misfits")
    for cohort, other in (("t1_mni", "pet"), ("t1_native", "pet"), ("pet", "t1_mni")):
        survey(f"{cohort} on {other}", data.scans(cohort, tested=True, step=3), data.reference(other))
    for cohort in ("t1_mni", "pet"):
        scans = data.scans(cohort, tested=True, step=10)
        cut = [Volume(scan.array[:, :, : scan.array.shape[2] // 2], scan.affine) for scan in scans]
        survey(f"{cohort}, top half cut off", cut, data.reference(cohort))
    survey("FDG and SPECT templates on t1_mni", map(data.read, (FDG, SPECT)), data.reference("t1_mni"))


def references(data: Data) -> None:
    native, pet = data.scans("t1_native", step=5), data.scans("pet", step=10)
    loose = [rescanned(scan, seed) for seed, scan in enumerate(pet)]
    others = {"t1": data.scans("t1_native")[1::5], "pet": data.scans("pet")[1::10]}
    atlas = data.read("atlases/aal.nii.gz")
    for title, scans, template, kind in (
        ("t1_mni", data.scans("t1_mni", step=10), None, "t1"),
        ("t1_native", native, None, "t1"),
        ("two of t1_native", native[:2], None, "t1"),
        ("t1_native + keys_reference", native, "keys_reference.nii.gz", "t1"),
        ("t1_native + colin27", native, "colin27/ch2bet.nii.gz", "t1"),
        ("pet", pet, None, "pet"),
        ("pet + FDG", pet, FDG, "pet"),
        ("pet + SPECT", pet, SPECT, "pet"),
        ("pet + keys_reference", pet, "keys_reference.nii.gz", "pet"),
        ("tilted pet", loose, None, "pet"),
        ("tilted pet + FDG", loose, FDG, "pet"),
        ("tilted pet + SPECT", loose, SPECT, "pet"),
        ("tilted pet + keys_reference", loose, "keys_reference.nii.gz", "pet"),
    ):
        given = data.read(template) if template else None
        start = time.process_time()
        reference = build_reference(scans, given)
        seconds = time.process_time() - start
        shifted = [displaced(atlas, seed, 0, 20) for seed in range(12)]
        print(
            f"{title}: built in {seconds:.1f} s, AAL fits: {fits(reference, atlas)}, "
            f"shifted by 20 mm: {sum(fits(reference, labels) for labels in shifted)}/12"
        )
        survey("  other people", others[kind], reference)


def fits(reference: Reference, atlas: Volume) -> bool:
    try:
        check_atlas_fits(reference, atlas)
    except InputError:
        return False
    return True


if __name__ == "__main__":
    parts = {part.__name__: part for part in (aligned, unaligned, diseased, misfits, references)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    arguments = parser.parse_args()
    data = Data(arguments.data)
    for name in arguments.parts or parts:
        print(f"\n== {name}")
        parts[name](data)
