"""A newcomer's own scan, with nothing but the packages installed. T1 and FDG name the scans' files."""

import os

import qt
import slicer
from driving import FOLDER, Panel, answer, errors, layers, run


def classified(module, file):
    slicer.util.loadVolume(os.environ[file])
    panel = Panel(module)
    if panel.actions.missing:
        answer(qt.QMessageBox.Ok)
        panel.press("install_button")
    panel.settle()
    assert panel.ui.classify_button.text == "Classify" and not panel.ui.ready_made_button.isVisible()
    panel.press("classify_button")
    assert layers() == (panel.parameters.scan.GetName(), panel.parameters.shown_map.GetName())
    assert not panel.ui.sentence.visibleRegion().isEmpty()
    assert "For research" in panel.ui.remarks.text and "Licence" in panel.ui.card.text
    assert all(name.startswith(("Left", "Right")) for name in panel.column("Region")[:3])
    slicer.util.mainWindow().grab().save(str(FOLDER / f"{module}.png"))
    return panel


def a_t1_gets_an_age():
    panel = classified("KeypointKDE", "T1")
    assert "The estimated age is" in panel.ui.sentence.text and "gap" not in panel.ui.sentence.text
    assert panel.ui.covariates.isVisible() and panel.ui.covariates.placeholderText == "age=…"
    panel.ui.covariates.text = "age=50"
    panel.press("classify_button")
    assert "The gap to the actual age of 50 is" in panel.ui.sentence.text
    return panel.timings


def a_t1_is_sent_to_the_other_module():
    assert "open the KeypointKDE module" in Panel("BrainHMAX").press("classify_button", fails=True)


def an_fdg_scan_gets_its_pattern():
    panel = classified("BrainHMAX", "FDG")
    assert '"AD pattern"' in panel.ui.sentence.text and "simulated" in panel.ui.modelSummary.text
    assert "simulated" in panel.ui.remarks.text and "z" not in panel.ui.sentence.text
    return panel.timings


def an_fdg_scan_is_sent_to_the_other_module():
    assert "open the BrainHMAX module" in Panel("KeypointKDE").press("classify_button", fails=True)


def aal_is_got_only_with_consent_and_then_names_the_regions():
    panel = Panel("BrainHMAX")
    answer(qt.QMessageBox.Cancel)
    panel.press("name_regions_button")
    assert panel.ui.name_regions_button.isVisible()
    answer("Download")
    assert "AAL is kept" in panel.press("name_regions_button")
    assert not panel.ui.name_regions_button.isVisible()
    panel.press("classify_button")
    assert "Left angular gyrus" in panel.column("Region") and "approximate" not in panel.ui.remarks.text
    panel.press("aal_button")
    assert panel.ui.atlasSummary.text == "116 regions, recognised as AAL."


def the_demo_puts_the_ready_made_model_aside_and_a_button_brings_it_back():
    for module, name in (("BrainHMAX", "builtin:fdg-ad-pattern"), ("KeypointKDE", "builtin:t1-age")):
        panel = Panel(module)
        panel.widget.logic.load_demo(FOLDER / "demo", 16).finish()
        panel.settle()
        assert "(needs a" in panel.ui.classify_button.text
        panel.click("ready_made_button")
        panel.settle()
        assert panel.parameters.getValue(panel.widget.logic.model_parameter) == name
        assert panel.ui.classify_button.enabled and panel.parameters.atlas is None


run(
    a_t1_gets_an_age,
    a_t1_is_sent_to_the_other_module,
    an_fdg_scan_gets_its_pattern,
    an_fdg_scan_is_sent_to_the_other_module,
    aal_is_got_only_with_consent_and_then_names_the_regions,
    the_demo_puts_the_ready_made_model_aside_and_a_button_brings_it_back,
    errors,
)
