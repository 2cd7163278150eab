"""The ready-made models in the panels. The variables T1 and FDG can name real scans to use."""

import os

import pytest
from stand_ins import aal_server, fdg, t1_head, unaligned

from brainpatterns import api

TIMED = ("a_t1_gets_an_age", "an_fdg_scan_gets_its_pattern")
OTHERS = (
    "a_t1_is_sent_to_the_other_module",
    "an_fdg_scan_is_sent_to_the_other_module",
    "aal_is_got_only_with_consent_and_then_names_the_regions",
    "the_demo_puts_the_ready_made_model_aside_and_a_button_brings_it_back",
)


@pytest.fixture(scope="module")
def outcome(restart, tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("own"), {}
    for name, array in {"T1": t1_head(), "FDG": fdg(left_loss=0.35)}.items():
        api.write_volume(unaligned(array), folder / f"{name}.nii.gz")
        files[name] = os.environ.get(name, str(folder / f"{name}.nii.gz"))
    with aal_server() as server:
        kept = {"BRAINPATTERNS_DATA": str(folder / "kept"), "BRAINPATTERNS_AAL_ADDRESS": server.address}
        found = restart("first_press", no_proxy="127.0.0.1", **files, **kept)
    assert server.asked <= 1
    return found


@pytest.mark.parametrize("step", TIMED + OTHERS)
def test_the_step_passes_its_own_checks(outcome, step):
    outcome[step]


def test_nothing_is_logged_as_an_error(outcome):
    assert outcome["errors"] == []
