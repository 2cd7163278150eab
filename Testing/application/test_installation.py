from pathlib import Path

import pytest


@pytest.mark.benchmark
def test_the_modules_add_little_to_start_up(installation):
    print(f"Start-up: {installation['start_up_seconds']:.2f} s")
    assert installation["start_up_seconds"] < 0.2


@pytest.mark.parametrize("options", [(), ("--no-main-window",)], ids=["main window", "no main window"])
def test_the_installed_modules_pass_their_self_tests(restart, installation, options):
    outcome = restart("self_tests", *options)
    assert Path(outcome["loaded"]).is_relative_to(installation.folder)
    outcome["self_tests"]
    assert outcome["imported"] == []
    assert outcome["own_errors"] == []
    assert outcome.status == 0
