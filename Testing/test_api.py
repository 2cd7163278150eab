"""The public names, and the examples in their docstrings."""

import doctest
import subprocess
import sys

import numpy as np
import pytest

from brainpatterns import api

FLAGS = doctest.ELLIPSIS
RELEASED = """
Atlas Batch Cancelled Cohort Database Findings HmaxModel HmaxSettings InputError KeypointClassifier
KeypointSettings LabelChoice Log MisfitError Prediction Run StudyOptions Verdict Volume add_subjects
aligned_scan build_database evaluate_hmax evaluate_keypoints extract_keypoints gather_inputs hmax_layer
load_model open_database predict predict_batch read_atlas read_cohort read_key_file read_transform
read_volume remove_subjects train_hmax write_demo_cohort write_key_file write_volume
"""


def test_no_released_name_is_gone():
    assert set(RELEASED.split()) <= set(api.__all__)


@pytest.mark.parametrize("name", ["api", *api.__all__])
def test_each_docstring_has_an_example_that_runs(name, demo, cohort, model, database, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"api": api, "np": np, "demo": demo, "cohort": cohort, "model": model, "database": database}
    examples = doctest.DocTestParser().get_doctest(getattr(api, name, api).__doc__, names, name, None, 0)
    assert examples.examples
    assert doctest.DocTestRunner(optionflags=FLAGS).run(examples).failed == 0


def test_importing_loads_neither_scikit_learn_nor_matplotlib():
    script = (
        "import sys, brainpatterns.api; sys.exit('sklearn' in sys.modules or 'matplotlib' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
