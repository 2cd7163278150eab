"""Both methods' features and the default learner, as scikit-learn transformers and estimators."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data

from brainpatterns.errors import InputError
from brainpatterns.hmax.features import LatticeFeatures
from brainpatterns.io.reading import VolumeSource
from brainpatterns.io.storage import Arrays, unnest
from brainpatterns.keypoints.building import space_for
from brainpatterns.keypoints.features import DensityFeatures
from brainpatterns.keypoints.lattice import Lattice
from brainpatterns.learning.estimator import Estimator
from brainpatterns.learning.examples import Examples, Layout
from brainpatterns.learning.ridge import MOST_SCANS, RidgeLearner
from brainpatterns.model.hmax_training import AtlasSource, HmaxSettings, find_space
from brainpatterns.parallel.jobs import Run
from brainpatterns.preprocess.measuring import Measurer, measure, scanners_for
from brainpatterns.progress import Log

_CHECKS: dict[str, Any] = {"dtype": (np.float64, np.float32), "ensure_all_finite": "allow-nan"}


class FeatureMatrix(np.ndarray):
    """A row per scan, which carries its `layout` through a pipeline to the learner.

    A feature is NaN if the scan does not show that part of the brain. Straight from `fit_transform`, it also
    carries the features of the scans' `copies` by simulated scanners, by row.
    """

    layout: Layout | None
    copies: dict[int, np.ndarray]

    @classmethod
    def of(cls, rows: ArrayLike, layout: Layout | None, copies: dict[int, np.ndarray]) -> "FeatureMatrix":
        matrix = np.asarray(rows).view(cls)
        matrix.layout, matrix.copies = layout, copies
        return matrix

    def __array_finalize__(self, source: Any) -> None:
        self.layout, self.copies = getattr(source, "layout", None), {}  # Its rows may be others now.

    def __reduce__(self) -> tuple:
        """So that joblib's workers get the layout too."""
        return FeatureMatrix.of, (np.asarray(self), self.layout, self.copies)


class HmaxFeatures(TransformerMixin, BaseEstimator):
    """From a list of scans to BrainHMAX's default features. Fitting makes the reference, without labels.

    The parameters are those of `train_hmax` and `HmaxSettings`. A scan that cannot be used raises InputError.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> pipeline = make_pipeline(api.HmaxFeatures(), api.PatternClassifier())
    >>> pipeline.fit(cohort.files, cohort.columns["group"]).predict([demo.control, demo.patient]).tolist()
    ['control', 'patient']
    """

    def __init__(
        self,
        atlas: AtlasSource | None = None,
        reference: VolumeSource | None = None,
        regions: Sequence[str] = (),
        normalise_to: Sequence[str] = (),
        run: Run | None = None,
    ) -> None:
        self.atlas, self.reference, self.run = atlas, reference, run
        self.regions, self.normalise_to = regions, normalise_to

    def fit(self, X: Iterable[VolumeSource], y: object = None) -> Self:
        settings = HmaxSettings(regions=self.regions, normalise_to=self.normalise_to)
        self.space_ = find_space(_scans(X), self.atlas, self.reference, settings, self.run or Run(), Log())
        return self

    def fit_transform(self, X: Iterable[VolumeSource], y: object = None) -> np.ndarray:
        scans = _scans(X)
        return self.fit(scans)._transformed(scans, scanners_for(scans))

    def transform(self, X: Iterable[VolumeSource]) -> np.ndarray:
        check_is_fitted(self)
        return self._transformed(X, {})

    def _transformed(self, X: Iterable[VolumeSource], scanners: dict[int, int]) -> np.ndarray:
        measured = _measured(LatticeFeatures(self.space_).measurer, X, self.run, scanners)
        return _matrix(measured, itemgetter("features"), self.space_.lattice.layout)


class KeypointFeatures(TransformerMixin, BaseEstimator):
    """From a list of scans or `.key` files to KeypointKDE's default features.

    Fitting makes the reference and the lattice, without labels. The parameters are those of
    `build_database`. A scan that cannot be used raises InputError.

    Examples
    --------
    >>> len(api.KeypointFeatures().fit_transform(cohort.files))
    32
    """

    def __init__(self, reference: VolumeSource | None = None, run: Run | None = None) -> None:
        self.reference, self.run = reference, run

    def fit(self, X: Iterable[VolumeSource], y: object = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Iterable[VolumeSource], y: object = None) -> np.ndarray:
        scans = _scans(X)
        space = space_for(scans, self.reference, self.run or Run(), Log())
        measured, with_weak = list(_measured(space, scans, self.run, scanners_for(scans))), space.from_scans
        lattice = Lattice.over(space.grid, lambda n: space.compact(measured[n], with_weak), len(scans))
        self.features_ = DensityFeatures(space, None, None, lattice)
        return _matrix(measured, self.features_.vector, lattice.layout)

    def transform(self, X: Iterable[VolumeSource]) -> np.ndarray:
        check_is_fitted(self)
        features = self.features_
        return _matrix(
            _measured(features.measurer, X, self.run, {}), features.vector, features.lattice.layout
        )


def _matrix(measured: Iterable[Arrays], vector: Callable[[Arrays], np.ndarray], layout: Layout) -> np.ndarray:
    rows, copies = list[np.ndarray](), {}
    for each in measured:
        if copy := unnest("copy", each):
            copies[len(rows)] = vector({**each, **copy})
        rows.append(vector(each))
    return FeatureMatrix.of(np.array(rows, np.float32), layout, copies)


def _scans(X: Iterable[VolumeSource]) -> Sequence[VolumeSource]:
    scans = [] if isinstance(X, str | Path) else [Path(scan) if isinstance(scan, str) else scan for scan in X]
    if not scans:
        raise InputError("Give a list of scans: paths, nibabel images or Volumes.")
    return scans


def _measured(
    measurer: Measurer, X: Iterable[VolumeSource], run: Run | None, scanners: dict[int, int]
) -> Iterator[Arrays]:
    for measured in measure(measurer, _scans(X), run or Run(), scanners=scanners):
        if isinstance(measured, InputError):
            raise measured
        yield measured


class _PatternEstimator(BaseEstimator):
    def __init__(self, layout: Layout | None = None) -> None:
        self.layout = layout

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit(
        self, X: Any, features: np.ndarray, values: np.ndarray, classes: int, groups: Any, covariates: Any
    ) -> Self:
        check_consistent_length(features, groups, covariates)
        width, carried = features.shape[1], X.layout if isinstance(X, FeatureMatrix) else None
        layout = self.layout or (carried if carried and carried.width == width else Layout((width,)))
        if layout.width != width:
            raise InputError(f"The layout is of {layout.width} features, but there are {width}.")
        people = None if groups is None else np.unique(groups, return_inverse=True)[1]
        known = _covariates(covariates, len(features))
        self.covariate_mean_, self.covariate_spread_ = known.mean(axis=0), known.std(axis=0) + 1e-12
        examples = Examples.of(features, values.astype(float), classes, people, self._standard(known))
        if isinstance(X, FeatureMatrix) and X.copies:
            copied = np.isin(examples.rows, list(X.copies))
            examples = examples.with_copies(np.array(list(X.copies.values())), copied)
        if examples.head_count < 4 or classes == 1:
            raise InputError(
                f"Learning needs 4 people and more than one class, not {len(features)} sample(s) of these."
            )
        self.estimator_ = Estimator.fit(RidgeLearner(layout), examples[examples.at_most(MOST_SCANS)])[0]
        return self

    def _standard(self, covariates: np.ndarray) -> np.ndarray:
        if covariates.shape[1] != len(self.covariate_mean_):
            raise InputError(
                f"It was fitted with {len(self.covariate_mean_)} covariates. Give the same ones."
            )
        return (covariates - self.covariate_mean_) / self.covariate_spread_

    def _scores(self, X: ArrayLike, covariates: ArrayLike | None) -> np.ndarray:
        check_is_fitted(self)
        features = validate_data(self, X, reset=False, **_CHECKS)
        return self.estimator_.scores(features, self._standard(_covariates(covariates, len(features))))


def _covariates(given: ArrayLike | None, count: int) -> np.ndarray:
    return np.empty((count, 0)) if given is None else check_array(np.reshape(given, (count, -1)), dtype=float)


class PatternClassifier(ClassifierMixin, _PatternEstimator):
    """The default learner of both modules, for classes. Its probabilities have equal priors.

    Straight after one of our transformers, it knows the features' blocks and hemispheres. If a step in
    between returns a plain array, give it that `layout`, or it takes the features as one block. `groups`
    says whose each row is, and `covariates` are numbers to adjust for.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> features = api.HmaxFeatures().fit_transform(cohort.files)
    >>> float(cross_val_score(api.PatternClassifier(), features, cohort.columns["group"], cv=4).mean()) > 0.9
    True
    """

    def fit(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None, covariates: ArrayLike | None = None
    ) -> Self:
        features, labels = validate_data(self, X, y, **_CHECKS)
        check_classification_targets(labels)
        self.classes_, values = np.unique(labels, return_inverse=True)
        return self._fit(X, features, values, len(self.classes_), groups, covariates)

    def predict_proba(self, X: ArrayLike, covariates: ArrayLike | None = None) -> np.ndarray:
        scores = self._scores(X, covariates)
        return self.estimator_.calibration.outputs(scores)

    def predict(self, X: ArrayLike, covariates: ArrayLike | None = None) -> np.ndarray:
        likeliest = self.predict_proba(X, covariates).argmax(axis=1)
        return self.classes_[likeliest]

    def decision_function(self, X: ArrayLike, covariates: ArrayLike | None = None) -> np.ndarray:
        """The log-odds of the second of two classes, or else of each class against the rest."""
        scores = self._scores(X, covariates)
        odds = [self.estimator_.calibration.final_score(scores, n) for n in range(len(self.classes_))]
        return odds[1] if len(odds) == 2 else np.column_stack(odds)


class PatternRegressor(RegressorMixin, _PatternEstimator):
    """The default learner of both modules, for a number. It takes what `PatternClassifier` does.

    Examples
    --------
    >>> features = api.HmaxFeatures().fit_transform(cohort.files)
    >>> regressor = api.PatternRegressor().fit(features[2:], [float(x) for x in cohort.columns["loss"][2:]])
    >>> regressor.predict_interval(features[:2]).shape
    (2, 2)
    """

    def fit(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None, covariates: ArrayLike | None = None
    ) -> Self:
        features, values = validate_data(self, X, y, y_numeric=True, **_CHECKS)
        return self._fit(X, features, values, 0, groups, covariates)

    def predict(self, X: ArrayLike, covariates: ArrayLike | None = None) -> np.ndarray:
        scores = self._scores(X, covariates)
        return self.estimator_.calibration.outputs(scores)[:, 0]

    def predict_interval(self, X: ArrayLike, covariates: ArrayLike | None = None) -> np.ndarray:
        """The low and high end of each 90% interval."""
        return (
            self.predict(X, covariates)[:, None]
            + np.array([-1, 1]) * self.estimator_.calibration.half_interval
        )
