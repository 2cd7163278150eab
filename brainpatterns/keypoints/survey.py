"""What a database keeps so that it can check and recognise newcomers without reading its members again.

The survey is of those who were built together, and stays as it is while others are added.
"""

from dataclasses import replace

import numpy as np

from brainpatterns.io.storage import Arrays, nest, unnest
from brainpatterns.keypoints.database import Database
from brainpatterns.keypoints.fit import KeypointSample
from brainpatterns.keypoints.parts import index_arrays, index_in
from brainpatterns.keypoints.signatures import Signer
from brainpatterns.preprocess.recognition import Brains, brain_codes, pairs_of_newcomers, sketches_of

FEWEST_SURVEYED = 64  # fewer could not stand for later ones, and are quickly assembled again


def is_surveyed(database: Database) -> bool:
    return "sketches" in database.parts[0].arrays


def member_sample(database: Database) -> KeypointSample:
    """To check the position of `.key` files against."""
    stored = unnest("survey/sample", database.parts[0].arrays)
    return KeypointSample(index_in(stored)) if stored else KeypointSample.of_members(database)


def with_brains(database: Database) -> Database:
    """With the brains of a part that has just been made recognised."""
    *earlier, last = database.parts
    if "sketches" in last.arrays:
        return database
    found = _of_newcomers(database, last.first) if earlier else _of_everyone(database)
    return replace(database, parts=(*earlier, replace(last, arrays={**last.arrays, **found})))


def _of_everyone(database: Database) -> Arrays:
    from_scans = database.space.from_scans
    brains = database.brains(by_thumbnail=from_scans)
    closest = brains.closest()
    found = {"same_brain": brain_codes(closest, len(database), brains.least)}
    if len(database) < FEWEST_SURVEYED:
        return found
    survey = {name: np.asarray(getattr(brains, name)) for name in ("ignored", "scale", "centre", "least")}
    survey |= nest("typical", database.signer(from_scans).typical)
    if not from_scans:
        survey |= nest("sample", index_arrays(KeypointSample.of_members(database).index))
    return found | {"closest": closest, "sketches": sketches_of(brains.residuals)} | nest("survey", survey)


def _of_newcomers(database: Database, first: int) -> Arrays:
    survey, earlier = (
        unnest("survey", database.parts[0].arrays),
        [part.arrays for part in database.parts[:-1]],
    )
    signer = Signer(database.space, unnest("typical", survey))
    brains = Brains(survey["ignored"], survey["scale"], survey["centre"], np.empty(0), float(survey["least"]))
    own = [
        sketches_of(brains.residuals_of(signer.of(database.measured(subject))[None]))
        for subject in range(first, len(database))
    ]
    sketches = np.concatenate([*(arrays["sketches"] for arrays in earlier), *own])
    pairs = np.concatenate([arrays["closest"] for arrays in earlier])
    closest = pairs_of_newcomers(sketches, len(brains.scale), pairs, first)
    return {"closest": closest, "sketches": np.concatenate(own)}
