"""The lobes that name a result's places when there is no atlas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brainpatterns import api
from brainpatterns.atlas.aal import AAL
from brainpatterns.atlas.blocks import stand_in_atlas
from brainpatterns.atlas.lobes import APPROXIMATE
from brainpatterns.atlas.naming import lobe_of
from brainpatterns.preprocess.registration import pose


@pytest.fixture(scope="module", params=["builtin:t1-age", "builtin:fdg-ad-pattern"])
def brain(request):
    template = api.load_model(request.param).reference.template
    return api.Volume(template.array > 0, template.affine)


def test_the_centres_of_aals_regions_lie_in_the_lobes_of_their_names(brain):
    atlas = stand_in_atlas(brain)
    expected = {label: lobe_of(name) for label, name in AAL.names.items() if name[:3] not in ("Cin", "Ver")}
    found = dict(zip(expected, atlas.region_at([AAL.centres[label] for label in expected]), strict=True))
    assert atlas.scheme == APPROXIMATE and np.array_equal(atlas.labels.array != 0, brain.array)
    assert np.mean([found[label] == lobe for label, lobe in expected.items()]) > 0.85
    assert all(found[label][-1] == lobe[-1] for label, lobe in expected.items())


@given(st.integers(1, 60), st.integers(-90, 60), st.integers(-40, 60))
def test_mirrored_places_have_mirrored_names(brain, x, y, z):
    left, right = stand_in_atlas(brain).region_at([[-2 * (x // 2 + 1), y, z], [2 * (x // 2 + 1), y, z]])
    assert not (left and right) or (left[:-1] == right[:-1] and left[-1] + right[-1] == "LR")


@pytest.mark.parametrize(
    ("degrees", "scale", "shift"),
    [(0, 1, (20, 0, 0)), (0, 1, (0, 18, 0)), (0, 1, (0, 0, -20)), (25, 1, 0), (-25, 1, 0), (0, 0.82, 0)],
)
def test_a_brain_in_another_space_gets_blocks_and_no_lobes(brain, degrees, scale, shift):
    matrix = pose((degrees, 0, 0), scale, np.array([0.0, -18, 10]))
    matrix[:3, 3] += shift
    assert "Upper_Back_L" in stand_in_atlas(api.Volume(brain.array, matrix @ brain.affine)).names.values()


def test_coordinates_of_unknown_direction_claim_no_side(brain):
    assert all(name.startswith(("low", "high")) for name in stand_in_atlas(brain, False).names.values())
