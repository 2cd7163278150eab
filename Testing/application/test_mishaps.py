import os

import psutil
import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it looks for processes by their POSIX group")


@pytest.fixture(scope="module")
def mishaps(restart):
    return restart("mishaps")


@pytest.mark.benchmark
@pytest.mark.parametrize("step", ["cancel", "cancel_at_once"])
def test_cancel_is_quick(mishaps, step):
    print(f"Cancel: {mishaps[step]:.2f} s")
    assert mishaps[step] < 2


@pytest.mark.parametrize(
    "step",
    [
        "cancel",
        "cancel_at_once",
        "declining_packages",
        "closing_the_scene",
        "bad_input",
        "removing_the_scan",
        "reopening_the_scene",
        "worker_killed",
    ],
)
def test_the_panel_recovers(mishaps, step):
    mishaps[step]


def test_nothing_is_logged_as_an_error(mishaps):
    assert mishaps["errors"] == []


def test_quitting_in_the_middle_of_a_job_leaves_nothing(mishaps):
    leader = mishaps["quitting"]
    assert mishaps.status == 0
    assert not psutil.pid_exists(leader) or psutil.Process(leader).status() == psutil.STATUS_ZOMBIE
    assert [*(mishaps.folder / "demo").glob(".*"), *(mishaps.folder / "tmp").glob("BrainPatterns*")] == []
