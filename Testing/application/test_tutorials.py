import pytest

STEPS = {
    "hmax": ("demo", "train", "explore", "layer", "study", "batch", "calibrate", "chance", "adjusted"),
    "keypoints": ("build", "explore", "number", "alignment", "study", "batch", "model", "files"),
}


@pytest.fixture(scope="module")
def tutorials(restart):
    return restart("tutorials")


@pytest.mark.parametrize("step", [f"{module}_{step}" for module, steps in STEPS.items() for step in steps])
def test_each_step_does_what_the_tutorial_says(tutorials, step):
    tutorials[step]


def test_both_modules_classify(tutorials):
    for module in STEPS:
        tutorials[f"{module}_classify"]


@pytest.mark.benchmark
@pytest.mark.parametrize("module", STEPS)
def test_a_loaded_model_shows_its_overlay_quickly(tutorials, module):
    print(f"Button to overlay, {module}: {tutorials[f'{module}_classify']:.2f} s")
    assert tutorials[f"{module}_classify"] < 1.5


@pytest.mark.benchmark
def test_no_job_holds_up_the_application(tutorials):
    print(f"Worst lateness: {max(timing['late'] for timing in tutorials['all_timings']):.2f} s")
    assert [timing for timing in tutorials["all_timings"] if timing["late"] > 0.3] == []


def test_nothing_is_logged_as_an_error(tutorials):
    assert tutorials["errors"] == []
    assert tutorials.status == 0
