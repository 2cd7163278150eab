import numpy as np
import pytest
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from brainpatterns import api


@pytest.mark.parametrize("estimator", [api.PatternClassifier(), api.PatternRegressor()])
def test_the_estimators_keep_scikit_learns_conventions(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"] == []


def test_a_pipeline_is_the_model_that_training_saves(model, classifier, cohort, demo):
    for transformer, trained in ((api.HmaxFeatures(demo.atlas), model), (api.KeypointFeatures(), classifier)):
        pipeline = clone(make_pipeline(transformer, api.PatternClassifier())).fit(
            cohort.files, cohort.columns["group"]
        )
        scan = api.simulate_scan(77, 0.22)
        expected = api.predict(trained, scan, with_map=False, with_tables=False).verdict.probabilities[
            "patient"
        ]
        assert pipeline.predict_proba([scan])[0, 1] == pytest.approx(expected, abs=0.02)


def test_scans_in_memory_can_be_cross_validated():
    losses = np.arange(16) % 2 * 0.5
    scans = [api.simulate_scan(n, loss) for n, loss in enumerate(losses)]
    pipeline = make_pipeline(api.HmaxFeatures(run=api.Run(workers=1)), api.PatternClassifier())
    assert cross_val_score(pipeline, scans, losses > 0, cv=4, scoring="roc_auc").mean() > 0.9


def test_the_layout_follows_rows_and_reaches_workers(cohort):
    features = api.HmaxFeatures().fit_transform(cohort.files[:4])
    assert features.layout.mirrored
    assert Parallel(2)([delayed(getattr)(features[[0, 2]], "layout")]) == [features.layout]
