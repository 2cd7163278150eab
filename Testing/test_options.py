"""An option is declared once, and each interface calls it by its own name."""

import dataclasses
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from brainpatterns import api, options
from brainpatterns.cli.main import main
from brainpatterns.cli.parser import make_parser
from brainpatterns.ui.controls import CONTROLS

ROOT = Path(__file__).parents[1]
FORMS = [
    file for folder in ("brainpatterns", "BrainHMAX", "KeypointKDE") for file in (ROOT / folder).rglob("*.ui")
]


@pytest.mark.parametrize("settings", [api.HmaxSettings, api.KeypointSettings, api.StudyOptions, api.Run])
def test_python_and_the_command_line_have_the_same_defaults(settings):
    typed = {}
    for command in ("hmax train", "hmax evaluate", "keypoints evaluate"):
        typed |= vars(make_parser().parse_args([*command.split(), "in", "--label", "x", "--out", "out"]))
    for field in dataclasses.fields(settings):
        if field.name not in ("progress", "reference_scans"):  # Only Python has these.
            assert field.default == options.OPTIONS[field.name].default
            assert typed[field.name] == (list(field.default) if field.default == () else field.default)


def test_an_error_names_the_option_as_its_interface_does(capsys, demo):
    with pytest.raises(api.InputError, match="`kept` is 0, but must be a whole number from 1") as caught:
        api.KeypointSettings(kept=0)
    assert options.for_panel(str(caught.value)).startswith("“Keypoints kept” is 0")
    assert (
        main(["hmax", "evaluate", str(demo.table), "--label", "group", "--folds", "1", "--out", "out"]) == 1
    )
    assert "--folds is 1, but must be" in capsys.readouterr().err


def test_no_message_of_the_engine_spells_out_a_flag():
    flags = "|".join(option.flag for option in options.OPTIONS.values())
    files = [
        file
        for file in (ROOT / "brainpatterns").rglob("*.py")
        if file.name not in ("options.py", "parser.py", "packages.py")  # The last has pip's flags.
    ]
    assert [file.name for file in files if re.search(rf"({flags})\b", file.read_text(encoding="utf-8"))] == []


def test_a_control_has_its_options_title_and_no_tooltip_of_its_own():
    widgets = {
        widget.get("name"): widget for form in FORMS for widget in ElementTree.parse(form).iter("widget")
    }
    for name, option in CONTROLS.items():
        assert widgets[name].find("property[@name='toolTip']") is None
        assert (
            widgets.get(f"{name}_title", widgets[name]).findtext("*[@name='text']/string").rstrip(":")
            == option.title
        )


def test_one_word_is_a_list_of_one():
    assert api.StudyOptions(adjust="age").adjust == ["age"]
