"""A sound file is never called damaged for what the memory, the drive or its folder's name does."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from brainpatterns import api
from brainpatterns.io.reading import source_files

ENDINGS = [".nii.gz", ".nrrd", ".mha"]
READ_WITH_LITTLE_MEMORY = """
import resource, sys, nibabel, psutil, SimpleITK
from brainpatterns import api
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 40_000_000,) * 2)
for path in sys.argv[1:]:
    try:
        api.read_volume(path)
    except api.InputError as error:
        print(error)
"""


def small_scan(path):
    sitk.WriteImage(sitk.GetImageFromArray(np.arange(60, dtype="f4").reshape(3, 4, 5)), path)
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_a_scan_too_large_for_memory_is_called_that(tmp_path):
    # The smaller can be read, but not turned into floats.
    paths = [tmp_path / f"{side}{ending}" for side in (400, 250) for ending in ENDINGS]
    for path in paths:
        sitk.WriteImage(sitk.Image([int(path.name[:3])] * 3, sitk.sitkUInt8), path, True, 1)
    shown = subprocess.check_output([sys.executable, "-c", READ_WITH_LITTLE_MEMORY, *paths], text=True)
    assert [" is too large for the memory" in line for line in shown.splitlines()] == [True] * len(paths)


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_drive_that_does_not_answer_is_blamed(tmp_path, monkeypatch, ending):
    def time_out(*arguments, **keywords):
        raise OSError(errno.ETIMEDOUT, "Timed out")

    path = small_scan(tmp_path / f"scan{ending}")
    with monkeypatch.context() as patch, pytest.raises(api.InputError, match=r"Timed out\. Check its disk"):
        patch.setattr(Path, "open", time_out)
        api.read_volume(path)


def test_a_drive_that_fails_among_the_voxels_is_blamed(tmp_path, monkeypatch):
    def fail(*arguments, **keywords):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr("brainpatterns.io.nifti.array_from_file", fail)
    with pytest.raises(api.InputError, match=r"Cannot read scan\.nii: Input/output error"):
        api.read_volume(small_scan(tmp_path / "scan.nii"))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps no pipes among its files")
@pytest.mark.parametrize("read", [api.read_volume, source_files])
def test_a_pipe_is_not_waited_for(tmp_path, read):
    os.mkfifo(tmp_path / "scan.nii")
    with pytest.raises(api.InputError, match="is a pipe"):
        read(tmp_path / "scan.nii")


@pytest.mark.parametrize("folder", ["Müller", "患者"])
@pytest.mark.parametrize("ending", [".tfm", ".mat", ".h5"])
def test_a_transform_opens_under_any_name(tmp_path, folder, ending):
    sitk.WriteTransform(sitk.TranslationTransform(3, (0, 0, -5)), tmp_path / f"up{ending}")
    (tmp_path / folder).mkdir()
    path = shutil.move(tmp_path / f"up{ending}", tmp_path / folder / f"{folder}{ending}")
    # In a new process, where no scan has been read before it.
    script = "import sys; from brainpatterns import api; print(api.read_transform(sys.argv[1])[2, 3])"
    assert (
        float(subprocess.run([sys.executable, "-c", script, path], input="", capture_output=True).stdout or 0)
        == 5
    )
