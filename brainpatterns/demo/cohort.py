"""The demo cohort on disk: simulated scans, their atlas and their table."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from brainpatterns.demo.phantom import REGION_NAMES, simulate_atlas, simulate_scan
from brainpatterns.io.atomic import replacing
from brainpatterns.io.export import write_table
from brainpatterns.io.writing import write_volume
from brainpatterns.progress import Progress, silent, steps


@dataclass(frozen=True)
class DemoFiles:
    """`control` and `patient` are two more people, who are not in the table."""

    table: Path
    atlas: Path
    control: Path
    patient: Path


def write_demo_cohort(
    folder: str | Path, people: int = 32, seed: int = 0, progress: Progress = silent
) -> DemoFiles:
    """Simulate a cohort whose every second person is a patient, with a loss in the left parietal lobe.

    Examples
    --------
    >>> len(api.read_cohort(api.write_demo_cohort("four", people=4).table))
    4
    """
    folder, random = Path(folder), np.random.default_rng(seed)
    files = DemoFiles(
        *(
            folder / name
            for name in ("cohort.csv", "atlas.nii.gz", "new_control.nii.gz", "new_patient.nii.gz")
        )
    )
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
    return files
