"""Our keypoints against featExtract's: how well they agree, and how long each takes.

    python Testing/benchmarks/extraction.py FEATEXTRACT IMAGE

Both times include reading the image. featExtract's also includes starting, finding its reoriented
rows and writing its file, none of which ours does.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from brainpatterns.geometry.volume import Grid
from brainpatterns.io.reading import read_volume
from brainpatterns.keypoints.keyfile import read_key_file
from brainpatterns.keypoints.sift.extraction import extract_keypoints
from brainpatterns.keypoints.sift.points import Keypoints

TOLERANCE_VOXELS = 0.1


class Agreement(NamedTuple):
    """How many upright keypoints featExtract has, and how many of ours match them or are extra."""

    theirs: int
    found: int
    identical: int
    extra: int


class Seconds(NamedTuple):
    wall: float
    processor: float


def compare(ours: Keypoints, theirs: Keypoints, grid: Grid) -> Agreement:
    distance, nearest = KDTree(grid.to_voxels(ours.position)).query(grid.to_voxels(theirs.position))
    found = distance <= TOLERANCE_VOXELS
    identical = (ours.descriptor[nearest[found]] == theirs.descriptor[found]).all(axis=1)
    return Agreement(
        len(theirs), int(found.sum()), int(identical.sum()), len(ours) - len(np.unique(nearest[found]))
    )


def run_featextract(featextract: Path, image: Path, key_file: Path) -> None:
    subprocess.run([featextract, image, key_file], check=True, capture_output=True)


def measure_agreement(featextract: Path, image: Path) -> Agreement:
    volume = read_volume(image)
    with tempfile.TemporaryDirectory() as folder:
        run_featextract(featextract, image, Path(folder, "theirs.key"))
        theirs = read_key_file(Path(folder, "theirs.key")).keypoints_on(volume.grid)
    return compare(extract_keypoints(volume), theirs, volume.grid)


def measure_times(featextract: Path, image: Path, threads: int, repeats: int = 5) -> tuple[Seconds, Seconds]:
    """Median times of ours and of featExtract, run in turn so that both meet the same load."""
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(repeats):
            ours.append(_timed(lambda: extract_keypoints(read_volume(image), threads=threads)))
            theirs.append(_timed(lambda: run_featextract(featextract, image, Path(folder, "theirs.key"))))
    return Seconds(*np.median(ours, axis=0)), Seconds(*np.median(theirs, axis=0))


def _timed(work: Callable[[], object]) -> np.ndarray:
    def clocks() -> np.ndarray:
        times = os.times()
        return np.array(
            [time.perf_counter(), time.process_time() + times.children_user + times.children_system]
        )

    start = clocks()
    work()
    return clocks() - start


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Compare our keypoints, and their speed, with featExtract's."
    )
    parser.add_argument("featextract", type=Path, help="the featExtract program")
    parser.add_argument("image", type=Path, help="a NIfTI image")
    arguments = parser.parse_args()

    theirs, found, identical, extra = measure_agreement(arguments.featextract, arguments.image)
    print(
        f"Found {found} of featExtract's {theirs} upright keypoints within {TOLERANCE_VOXELS} voxel, "
        f"{identical} with identical descriptors, and {extra} extra."
    )
    for threads in sorted({1, os.cpu_count() or 1}):
        ours, peer = measure_times(arguments.featextract, arguments.image, threads)
        print(
            f"{threads} thread(s): {ours.wall:.3f} s against {peer.wall:.3f} s, "
            f"{peer.wall / ours.wall:.1f}× faster. "
            f"Processor time: {ours.processor:.3f} s against {peer.processor:.3f} s."
        )


if __name__ == "__main__":
    main()
