import numpy as np
import pytest
import slicer
import vtk

from brainpatterns.colours import Scale
from brainpatterns.geometry.projection import surface_views
from brainpatterns.geometry.volume import Volume
from brainpatterns.scene import overlay, plots
from brainpatterns.scene.surfaces import put_surfaces, show_surfaces
from brainpatterns.scene.tables import place_of, put_points, put_table, rows_of

AFFINE = np.array([[-2.0, 0, 0, 20], [0, 2, 0, -20], [0, 0, 2, -20], [0, 0, 0, 1]])
PEAK = (10, -8, -6)


def put_map(results, neutral=0.5, strength=0.4, unit=1.0):
    array = np.full((20, 21, 22), neutral, np.float32)
    array[5, 6, 7] += strength / unit
    caption = overlay.Caption('"Ünï; 5%: <b>"', ["a\nnote"], "legend", Scale("", neutral, 0.15, 0.5, unit))
    return overlay.put_map(results, "map", "evidence", Volume(array, AFFINE), caption, None), caption


def visible(node):
    display = node.GetDisplayNode()
    display.GetOutputImageDataConnection().GetProducer().Update()
    shown = np.asarray(memoryview(display.GetOutputImageData().GetPointData().GetScalars()))
    return shown[shown[:, 3] > 0]


@pytest.mark.parametrize(("neutral", "unit"), [(0.5, 1.0), (0.0, 12500.0)])
def test_a_map_is_red_at_its_peak_and_clear_without_evidence(results, neutral, unit):
    node, _ = put_map(results, neutral, unit=unit)
    (peak,) = visible(node)
    assert peak[0] > 2 * peak[2]
    np.testing.assert_allclose(overlay.peak_of(node), PEAK)
    assert overlay.map_of(node).array.max() == pytest.approx(neutral + 0.4 / unit)


def test_a_faint_map_stays_clear_until_the_threshold_is_lowered(results):
    node, _ = put_map(results, strength=0.1)
    assert not len(visible(node)) and overlay.peak_of(node) is None
    overlay.set_floor(node, 0)
    assert len(visible(node)) == 1


def test_a_rerun_reuses_its_nodes(scene, results):
    node, caption = put_map(results)
    count = scene.GetNumberOfNodes()
    assert put_map(results)[0] is node
    assert scene.GetNumberOfNodes() == count
    assert overlay.caption_of(node) == caption


def test_the_left_hemispheres_surfaces_lie_on_the_left(results):
    places = 4.0 * np.indices((30, 30, 30)) - 58
    ball, (node, _) = (
        Volume(1.0 * (np.linalg.norm(places, axis=0) < 50), np.diag([4.0, 4, 4, 1])),
        put_map(results, 0.0),
    )
    put_surfaces(results, "map", node, surface_views(0.4 * (places[0] < -30), ball))
    show_surfaces(results, node)
    model = results.find("map.surfaces")
    coloured = np.ptp(slicer.util.arrayFromModelPointData(model, "colour"), axis=1) > 50
    across, _, upward = slicer.util.arrayFromModelPoints(model)[coloured].T
    assert model.GetDisplayVisibility() and across.max() < 0 < upward.min()  # The lateral views are above.
    show_surfaces(results, None)
    assert not model.GetDisplayVisibility()


def test_tables_keep_numbers_text_and_places(results):
    table = {
        "region": ["Ünï", ""],
        "p": [1e-30, 0.5],
        "auc": [None, 0.12345],
        "R": [1, 2],
        "A": [3, 4],
        "S": [5, 6],
    }
    node = put_table(results, "table", "table", table)
    first, second = rows_of(node)
    assert (first["region"], first["p"], first["auc"], second["auc"]) == ("Ünï", 1e-30, "", "0.123")
    assert place_of(second) == [2, 4, 6] and place_of({"region": ""}) is None
    points = put_points(results, "points", node, most=1)
    assert slicer.util.arrayFromMarkupsControlPoints(points).tolist() == [[1, 3, 5]]


def test_a_class_name_does_not_become_a_formula(results):
    chart = plots.put_plot(results, "plot", "plot", ["$x$ | y", "y"], [("from $1 to $2", [0], [0])])
    for text in (chart.GetXAxisTitle(), chart.GetPlotSeriesNode().GetName()):
        renderer = vtk.vtkTextRenderer.GetInstance()
        assert renderer.DetectBackend(text) == renderer.FreeType


def test_a_plot_drops_the_series_that_it_no_longer_has(scene, results):
    curves, scan = plots.histograms({"a": [0, 0, 1], "b": [2], "c": [3]}, 9.0, "scan")
    assert [sum(heights) / 2 for _, _, heights in curves] == [3, 1, 1]
    plots.put_plot(results, "plot", "plot", "xy", curves, scan)
    chart = plots.put_plot(results, "plot", "plot", "xy", curves[:1])
    assert chart.GetNumberOfPlotSeriesNodes() == scene.GetNumberOfNodesByClass("vtkMRMLPlotSeriesNode") == 1
