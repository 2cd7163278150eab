from functools import cache

import pytest

STEPS = {
    "one_person": (
        "the_scan_follows_the_views",
        "an_overlay_stays_with_its_scan",
        "an_atlas_or_a_map_is_not_the_scan",
        "the_map_menu_lists_only_maps",
        "a_refusal_clears_the_verdict",
        "a_batch_row_opens_its_person",
        "the_alignment_is_an_outline",
        "both_panels_follow_one_scan",
    ),
    "own_cohort": (
        "the_demo_keeps_the_cache_to_itself",
        "the_label_is_the_diagnosis",
        "an_unclear_baseline_is_asked_for",
    ),
    "small_screen": (
        "the_study_design_keeps_its_height",
        "the_plot_legend_is_beside_the_curves",
        "long_messages_are_whole",
        "the_colour_legend_is_beside_the_brain",
    ),
}


@pytest.fixture(scope="module")
def outcomes(restart):
    """Each scenario runs once, when a test first asks for it."""
    return cache(restart)


@pytest.mark.parametrize(("scenario", "step"), [(name, step) for name in STEPS for step in STEPS[name]])
def test_the_step_passes_its_own_checks(outcomes, scenario, step):
    assert outcomes(scenario)[step] is None


@pytest.mark.parametrize("scenario", STEPS)
def test_nothing_is_logged_as_an_error(outcomes, scenario):
    assert outcomes(scenario)["errors"] == []
