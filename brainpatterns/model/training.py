"""What training adds to the fit that a study also makes: cautions for whoever is given the model."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from brainpatterns.model.model import Model
from brainpatterns.model.sample import Sample
from brainpatterns.model.traits import confound_warnings
from brainpatterns.progress import Log, Progress

M = TypeVar("M", bound=Model)


def train(
    fit: Callable[[Sample, np.ndarray, Progress], M], sample: Sample, log: Log, progress: Progress
) -> M:
    """Fit on every labelled scan. The cautions go on the card and in the log."""
    model, cautions = fit(sample, sample.rows, progress), confound_warnings(sample)
    if model.card.scans < len(sample.rows):
        cautions.append(
            f"The learner takes at most {model.card.scans:,} scans, so it drew them evenly from the "
            "classes of "
            f"the {len(sample.rows):,}."
        )
    log.notes += [f"The model learned from {model.card.size}.", *cautions]
    return replace(model, card=model.card.with_cautions(*cautions))
