"""What the panels' worker makes of a node whose file it can read itself."""

from dataclasses import replace

import numpy as np
import pytest

from brainpatterns import api
from brainpatterns.worker.nodes import as_its_file

SCAN = api.Volume(np.random.default_rng(0).random((6, 7, 8), np.float32), np.diag([-2.0, 2, 3, 1]))
SHIFT = np.eye(4) + np.pad([[5.0]], ((0, 3), (3, 0)))


@pytest.fixture
def source(tmp_path):
    api.write_volume(SCAN, tmp_path / "scan.nii")
    return {"file": str(tmp_path / "scan.nii"), "to_world": SHIFT}


def test_a_node_in_another_storage_order_needs_no_correction(source):
    reverse = np.diag([1.0, 1, -1, 1])
    reverse[2, 3] = 7
    assert as_its_file(api.Volume(SCAN.array[:, :, ::-1], SHIFT @ SCAN.affine @ reverse), source) is None


def test_a_mirrored_node_is_placed_as_its_file_under_its_transform(source):
    corrected = as_its_file(replace(SCAN, affine=np.diag([2.0, 2, 3, 1])), source)
    np.testing.assert_allclose(corrected.affine, SHIFT @ SCAN.affine)
    np.testing.assert_array_equal(corrected.array[..., 0], SCAN.array)


def test_a_file_that_was_replaced_or_deleted_does_not_stand_in_for_the_node(source):
    other = api.Volume(1 - SCAN.array, np.eye(4))
    assert as_its_file(other, source) is None
    assert as_its_file(other, source | {"file": source["file"] + ".gz"}) is None
