import numpy as np
import pytest
import slicer
import vtk

from brainpatterns.geometry.volume import Volume
from brainpatterns.scene import overlay, plots
from brainpatterns.scene.surfaces import remove_surfaces, show_surfaces
from brainpatterns.scene.tables import place_of, put_points, put_table, rows_of

AFFINE = np.array([[-2.0, 0, 0, 20], [0, 2, 0, -20], [0, 0, 2, -20], [0, 0, 0, 1]])
PEAK = (10, -8, -6)


def put_map(results, neutral=0.5, reach=0.01):
    array = np.full((20, 21, 22), neutral, np.float32)
    array[5, 6, 7] += reach
    caption = overlay.Caption('"Ünï; 5%: <b>"', ["a\nnote"], "legend", neutral, reach)
    return overlay.put_map(results, "map", "evidence", Volume(array, AFFINE), caption, None), caption


@pytest.mark.parametrize(("neutral", "reach"), [(0.5, 0.01), (0.0, 1e-5)])
@pytest.mark.parametrize("threshold", [0, 0.5])
def test_a_faint_map_is_red_at_its_peak_and_clear_without_evidence(results, neutral, reach, threshold):
    node, _ = put_map(results, neutral, reach)
    overlay.colour(results, node, threshold)
    display = node.GetDisplayNode()
    display.GetOutputImageDataConnection().GetProducer().Update()
    shown = np.asarray(memoryview(display.GetOutputImageData().GetPointData().GetScalars()))
    (visible,) = shown[shown[:, 3] > 0]
    assert visible[0] > 3 * visible[2]
    np.testing.assert_allclose(overlay.peak_of(node), PEAK)


def test_a_rerun_reuses_its_nodes(scene, results):
    node, caption = put_map(results)
    count = scene.GetNumberOfNodes()
    assert put_map(results)[0] is node
    assert scene.GetNumberOfNodes() == count
    assert overlay.caption_of(node) == caption


def test_surfaces_enclose_the_evidence(results):
    show_surfaces(results, put_map(results)[0], 0.5)
    points = slicer.util.arrayFromModelPoints(results.find("evidence for"))
    np.testing.assert_allclose(points.mean(axis=0), PEAK, atol=0.01)
    assert results.find("evidence against") is None
    remove_surfaces(results)
    assert results.find("evidence for") is None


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
