import base64
import io
import re
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imread

from brainpatterns import api
from brainpatterns.cli.main import main


@pytest.fixture(scope="module")
def pages(model, classifier, demo, tmp_path_factory):
    """Of the left-sided patient, stored from right to left."""
    scan, folder = api.read_volume(demo.patient), tmp_path_factory.mktemp("pages")
    mirror = np.diag([-1, 1, 1, 1])
    mirror[0, 3] = len(scan.array) - 1
    scan = api.Volume(scan.array[::-1], scan.affine @ mirror, "<b>Müller & co</b>")
    for name, predictor in (("hmax", model), ("keypoints", classifier)):
        api.write_report(api.predict(predictor, scan), predictor, scan, folder / name)
    return {name: (folder / name).read_text("utf-8") for name in ("hmax", "keypoints")}


def pictures(page, alt):
    found = re.findall(rf'<img src="data:image/png;base64,([^"]+)" alt="{alt}', page)
    return [imread(io.BytesIO(base64.b64decode(each))) for each in found]


def coloured(picture):
    """By column, up to the legend."""
    return (np.ptp(picture[:, : int(0.92 * picture.shape[1]), :3], axis=2) > 0.25).sum(axis=0)


@pytest.mark.parametrize("module", ["hmax", "keypoints"])
def test_the_page_stands_alone_and_has_every_part(pages, module):
    page = pages[module]
    assert "<h1>&lt;b&gt;Müller &amp; co&lt;/b&gt;</h1>" in page and "<b>" not in page
    assert not re.search(r'(src|href)="(?!data:)|<script|<link', page)
    for words in (
        "&#34;patient&#34; group",
        "among the cohort",
        "its fit",
        "outline",
        "32 scans of 32 people",
        "not diagnosis",
    ):
        assert words in page
    assert re.search(r"<td>([^<]+)</td>", page)[1].startswith("Left upper")
    assert ("What is abnormal" in page) == (module == "hmax")


@pytest.mark.parametrize("module", ["hmax", "keypoints"])
def test_a_left_sided_loss_is_on_the_left_of_each_picture(pages, module):
    for picture in pictures(pages[module], "Both hemispheres"):
        left_lateral, _, right_medial, right_lateral = (
            part.sum() for part in np.array_split(coloured(picture), 4)
        )
        assert left_lateral > 100 + 5 * (right_medial + right_lateral)
    slices = pictures(pages[module], "Slices")
    assert len(slices) == 1 + (module == "hmax")
    for picture in slices:
        dark = picture[: picture.shape[0] * 3 // 4, :, :3].max(axis=2).min(axis=0) < 0.1
        start, end = np.flatnonzero(np.diff(dark))[2:4]  # the coronal slice
        left, right = (part.sum() for part in np.array_split(coloured(picture)[start:end], 2))
        assert left > 50 + 5 * right


def test_the_command_writes_pages_for_every_kind_of_model(model, cohort, database, demo, tmp_path):
    models = {
        "hmax": [model, api.train_hmax(cohort.subset(range(0, 20, 2)), None)[0]],
        "keypoints": [api.train_keypoints(database, "loss")[0]],
    }
    for command, each in ((command, each) for command, own in models.items() for each in own):
        each.save(tmp_path / "model")
        out = tmp_path / f"{command} {each.method}"
        assert not main(
            [
                command,
                "predict",
                f"{tmp_path}/model",
                str(demo.patient),
                "--report",
                "--no-maps",
                "--out",
                str(out),
            ]
        )
        assert {file.name for file in out.iterdir()} == {
            "new_patient_report.html",
            "predictions.csv",
            "run.json",
        }
        assert "<h1>new_patient</h1>" in (out / "new_patient_report.html").read_text("utf-8")


def test_a_page_is_refused_without_the_map(model, demo, tmp_path):
    with pytest.raises(api.InputError, match="map and tables"):
        api.write_report(
            replace(api.predict(model, demo.patient), map=None), model, demo.patient, tmp_path / "page"
        )
