"""The three kinds of BrainHMAX model: the default, the paper's, and one of controls alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, TypeAlias

import numpy as np

from brainpatterns.cohort.labels import Label
from brainpatterns.hmax.classifiers import Classifier
from brainpatterns.hmax.describing import HmaxDescriber
from brainpatterns.hmax.space import Space
from brainpatterns.hmax.templates import Templates, spread_around
from brainpatterns.io.storage import Arrays, arrays_of, nest, unnest
from brainpatterns.learning.calibration import Calibration, two_sided
from brainpatterns.learning.linear import LinearModel
from brainpatterns.model.result import Verdict
from brainpatterns.parallel.cache import digest


@dataclass(frozen=True, eq=False)
class Judgement:
    """A verdict and its map on the model's grid, with columns by region and by template (at `voxels`)."""

    verdict: Verdict
    evidence: np.ndarray
    baseline: float
    image: np.ndarray
    regions: dict[str, np.ndarray]
    voxels: np.ndarray
    templates: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class SiteScorer:
    """A calibrated linear model of the signed match at every site."""

    kind: ClassVar = "default"
    space: Space
    linear: LinearModel

    @staticmethod
    def describer_for(space: Space) -> HmaxDescriber:
        return HmaxDescriber(space, {"features": space.sites.features}, "sites")

    @cached_property
    def describer(self) -> HmaxDescriber:
        return self.describer_for(self.space)

    def site_evidence(self, features: np.ndarray, focus: int | None = None) -> tuple[np.ndarray, float]:
        """Each site's part in the score by kind of channel, and the baseline."""
        terms = self.linear.terms(features, focus)
        return self.space.sites.by_block(terms.weights * (features - terms.centre)), terms.baseline

    def judge(self, features: np.ndarray, label: Label) -> Judgement:
        sites = self.space.sites
        evidence, baseline = self.site_evidence(features)
        image = sites.spread(evidence)
        difference = sites.by_site(features - self.linear.ridge.centre)[:, 0]
        return Judgement(
            Verdict.of(label, self.linear.calibration, self.linear.ridge.scores(features)),
            evidence.ravel(),
            baseline,
            image,
            {"evidence": self.space.region_sums(image)},
            sites.voxels.reshape(-1, 3),
            {"evidence": evidence.sum(axis=0).ravel(), "score": difference.ravel()},
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self.linear.to_arrays()

    @classmethod
    def from_arrays(cls, space: Space, arrays: Arrays) -> "SiteScorer":
        return cls(space, LinearModel.from_arrays(arrays))


@dataclass(frozen=True, eq=False)
class PaperScorer:
    """C2 scores into logistic regression or the network. Its probabilities are the classifier's own."""

    kind: ClassVar = "paper"
    space: Space
    templates: Templates
    classifier: Classifier
    calibration: Calibration

    @staticmethod
    def describer_for(space: Space, templates: Templates) -> HmaxDescriber:
        return HmaxDescriber(space, {"features": templates.c2}, digest(arrays_of(templates)))

    @cached_property
    def describer(self) -> HmaxDescriber:
        return self.describer_for(self.space, self.templates)

    def judge(self, features: np.ndarray, label: Label) -> Judgement:
        evidence = self.classifier.evidence(features)
        image = spread_around(self.templates.centres, evidence, self.space.atlas.labels.array)
        return Judgement(
            Verdict.of(label, self.calibration, two_sided(self.classifier.log_odds(features))),
            evidence,
            float(self.classifier.log_odds(self.classifier.mean)),
            image,
            {"evidence": self.space.region_sums(image)},
            self.templates.centres,
            {"evidence": evidence, "score": features},
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        return (
            nest("templates", arrays_of(self.templates))
            | nest("classifier", arrays_of(self.classifier))
            | nest("calibration", arrays_of(self.calibration))
        )

    @classmethod
    def from_arrays(cls, space: Space, arrays: Arrays) -> "PaperScorer":
        return cls(
            space,
            Templates(**unnest("templates", arrays)),
            Classifier(**unnest("classifier", arrays)),
            Calibration(**unnest("calibration", arrays)),
        )


@dataclass(frozen=True, eq=False)
class Levels:
    """What a model of controls compares: intensity, and the strength of the Gabor responses."""

    space: Space

    def __call__(self, image: np.ndarray, threads: int) -> np.ndarray:
        sites = self.space.sites
        return np.stack([sites.pool(image), sites.texture(sites.features(image))]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class ControlScorer:
    """Z-scores against the controls' mean and spread, at every site and in every region."""

    kind: ClassVar = "controls"
    space: Space
    mean: np.ndarray
    spread: np.ndarray
    region_spread: np.ndarray
    extremes: np.ndarray

    @staticmethod
    def describer_for(space: Space) -> HmaxDescriber:
        return HmaxDescriber(space, {"features": Levels(space)}, "levels")

    @cached_property
    def describer(self) -> HmaxDescriber:
        return self.describer_for(self.space)

    @classmethod
    def fit(cls, space: Space, features: np.ndarray) -> "ControlScorer":
        # A new scan is further from the controls' mean than the controls that made it.
        widening = np.sqrt((len(features) + 1) / (len(features) - 1))
        mean, spread = features.mean(axis=0), features.std(axis=0) * widening
        spread = np.maximum(spread, 0.01 * spread.mean(axis=(1, 2), keepdims=True) + 1e-9)
        means = np.array([_region_means(space, (row - mean) / spread)[1] for row in features])
        region_spread = np.maximum(means.std(axis=0) * widening, 1e-6)
        deviations = means[:, 0] / region_spread[0] * widening
        extremes = np.take_along_axis(deviations, np.abs(deviations).argmax(axis=1)[:, None], axis=1)
        return cls(space, mean, spread, region_spread, np.sort(extremes.ravel()))

    def judge(self, features: np.ndarray, label: Label) -> Judgement:
        levels = (features - self.mean) / self.spread
        image, means = _region_means(self.space, levels)
        deviation, texture = means / self.region_spread
        worst = int(np.abs(deviation).argmax())
        name, score = self.space.region_names[worst], float(deviation[worst])
        as_far = np.count_nonzero(np.abs(self.extremes) >= abs(score))
        sentence = (
            f"The region furthest from the controls is {name}, with z = {score:.1f}. "
            f"{as_far} of the {len(self.extremes)} controls have a region as far out."
        )
        inside = image[self.space.atlas.labels.array == self.space.regions[worst]]
        return Judgement(
            Verdict(
                name,
                score,
                sentence,
                "above controls",
                "below controls",
                {"controls": self.extremes.tolist()},
            ),
            inside / (len(inside) * self.region_spread[0, worst]),
            0.0,
            image,
            {"deviation": deviation, "texture": texture},
            self.space.sites.voxels.reshape(-1, 3),
            {"deviation": levels[0].ravel(), "texture": levels[1].ravel()},
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in arrays_of(self).items() if name != "space"}

    @classmethod
    def from_arrays(cls, space: Space, arrays: Arrays) -> "ControlScorer":
        return cls(space, **arrays)


def _region_means(space: Space, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The z-map of intensity, and each region's mean z of intensity and of texture."""
    images = [space.sites.interpolate(level) for level in levels]
    return images[0], np.array([space.region_sums(image) for image in images]) / space.region_sizes


Scorer: TypeAlias = SiteScorer | PaperScorer | ControlScorer
SCORERS: dict[str, type[Scorer]] = {
    scorer.kind: scorer for scorer in (SiteScorer, PaperScorer, ControlScorer)
}
