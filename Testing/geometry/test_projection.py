import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brainpatterns.geometry.projection import surface_views
from brainpatterns.geometry.volume import Grid, Volume

GRID = Grid.covering(np.array([[-56.0, -56, -56], [56, 56, 56]]), 4.0)
PLACES = GRID.to_world(np.moveaxis(np.indices(GRID.shape), 0, -1))
BALL = np.linalg.norm(PLACES, axis=-1) < 50


def views_of(place, value=-5.0):
    values = value * (np.linalg.norm(PLACES - place, axis=-1) < 5)
    return {view.title: view for view in surface_views(values, Volume(1.0 * BALL, GRID.affine))}


@given(st.sampled_from([-1, 1]), st.sampled_from([-1, 1]), st.booleans(), st.sampled_from([-5.0, 5.0]))
def test_a_spot_shows_on_its_own_surface_and_towards_its_own_end(side, end, lateral, value):
    views = views_of([side * (40 if lateral else 8), end * 20, 8], value)
    view = views.pop(f"{'Left' if side < 0 else 'Right'} {'lateral' if lateral else 'medial'}")
    across, upward = np.argwhere(view.values == value).mean(axis=0) - np.array(view.values.shape) // 2
    assert view.ends[int(across > 0)] == ("A" if end > 0 else "P") and upward > 0
    assert not any(other.values.any() for other in views.values())


def test_each_view_is_as_a_person_standing_there_sees_it():
    assert [(title, view.ends) for title, view in views_of([0, 0, 0]).items()] == [
        ("Left lateral", "AP"),
        ("Left medial", "PA"),
        ("Right medial", "AP"),
        ("Right lateral", "PA"),
    ]


def test_what_lies_deep_is_on_no_surface_and_a_ball_bulges():
    views = views_of([-26, 0, 0])
    assert not any(view.values.any() for view in views.values())
    height = views["Left lateral"].height
    middle = len(height) // 2
    assert height[middle, middle] - height[middle + 10, middle] == pytest.approx(50 - 30, abs=3)
