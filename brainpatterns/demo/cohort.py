"""The demo cohort on disk: simulated scans, their atlas and their table."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from brainpatterns.demo.phantom import REGION_NAMES, simulate_atlas, simulate_scan
from brainpatterns.io.atomic import replacing
from brainpatterns.io.export import write_table
from brainpatterns.io.output_folder import Out, OutputFolder, filling
from brainpatterns.io.writing import write_volume
from brainpatterns.progress import Progress, silent, steps

_NAMES = ("cohort.csv", "atlas.nii.gz", "new_control.nii.gz", "new_patient.nii.gz")


@dataclass(frozen=True)
class DemoFiles:
    """`control` and `patient` are two more people, who are not in the table."""

    table: Path
    atlas: Path
    control: Path
    patient: Path


def write_demo_cohort(
    folder: Out, people: int = 32, seed: int = 0, progress: Progress = silent, *, replace: bool = False
) -> DemoFiles:
    """Simulate a cohort whose every second person is a patient, with a loss in the left parietal lobe.

    An earlier simulated cohort in `folder` is replaced whole. An edited one is refused, unless `replace`.

    Examples
    --------
    >>> len(api.read_cohort(api.write_demo_cohort("four", people=4).table))
    4
    """
    with filling(folder, replace) as out:
        # A record of its own leaves run.json to the results that are put beside the cohort.
        out.claim("simulate", {}, [*_NAMES, "atlas.txt", "scans/sim[0-9]*.nii.gz"], record="simulated.json")
        _simulate(out, people, np.random.default_rng(seed), progress)
    return DemoFiles(*(out.path / name for name in _NAMES))


def _simulate(folder: OutputFolder, people: int, random: np.random.Generator, progress: Progress) -> None:
    files = DemoFiles(*(folder / name for name in _NAMES))
    losses = np.arange(people) % 2 * random.uniform(0.35, 0.6, people)
    ids = [f"sim{number:03}" for number in range(1, people + 1)]
    paths = [*(folder / "scans" / f"{id_}.nii.gz" for id_ in ids), files.control, files.patient]
    for path, loss in steps(list(zip(paths, [*losses, 0.0, 0.5], strict=True)), "Simulating scans", progress):
        write_volume(simulate_scan(int(random.integers(2**31)), loss), path)
    write_volume(simulate_atlas(), files.atlas)
    with replacing(folder / "atlas.txt") as stream:
        stream.write("".join(f"{label} {name}\n" for label, name in REGION_NAMES.items()).encode())
    table: dict[str, list] = {
        "id": ids,
        "file": [f"scans/{id_}.nii.gz" for id_ in ids],
        "group": ["patient" if loss else "control" for loss in losses],
        "loss": (100 * losses).round().astype(int).tolist(),
    }
    write_table(files.table, table)
