"""The ready-made models on real scans, which the variables DATA and CLINICAL_PET lead to."""

import os
from pathlib import Path

import pytest

from brainpatterns import api

# The module, the table and its row, and the seconds allowed
CASES = {
    "aligned clinical PET": ("BrainHMAX", None, 0, 2),
    "aligned T1": ("KeypointKDE", "t1_mni.csv", 0, 2),
    "1 mm whole head": ("KeypointKDE", "t1_other.csv", -1, 4),
}


@pytest.mark.benchmark
@pytest.mark.parametrize("case", CASES)
def test_the_overlay_comes_quickly_and_the_window_keeps_up(restart, case):
    module, table, row, allowed = CASES[case]
    table = Path(os.environ["DATA"], table) if table else os.environ["CLINICAL_PET"]
    timings = restart("timed", MODULE=module, SCAN=str(api.read_cohort(table).files[row]))["presses"]
    print(case, [(timing["seconds"], timing["late"]) for timing in timings])
    assert all(timing["seconds"] < allowed and timing["late"] < 0.3 for timing in timings)
