"""`brainpatterns keypoints …`"""

from argparse import Namespace

from brainpatterns.cli import common
from brainpatterns.cohort.labels import has_column
from brainpatterns.errors import InputError
from brainpatterns.io.output_file import Saved
from brainpatterns.io.reading import read_volume
from brainpatterns.keypoints.building import add_subjects, build_database, remove_subjects
from brainpatterns.keypoints.database import Database, open_database
from brainpatterns.keypoints.keyfile import write_key_file
from brainpatterns.keypoints.sift.extraction import extract_keypoints
from brainpatterns.model.keypoint_classifier import KeypointClassifier
from brainpatterns.model.keypoint_model import KeypointModel
from brainpatterns.model.keypoint_training import KeypointSettings, train_keypoints
from brainpatterns.model.loading import is_keypoint_model, load_model
from brainpatterns.options import LABEL, OPTIONS
from brainpatterns.progress import Log
from brainpatterns.text import listing

_SETTLED = ("control", "threshold", "as_classes", "where", "adjust", "method", "kept", "fdr")


def extract(options: Namespace) -> Log:
    common.check_output(options, Saved.KEY_FILE)
    volume = read_volume(options.image, average_frames=options.average_frames)
    keypoints = extract_keypoints(volume, threads=common.run_of(options).cores)
    write_key_file(options.out, keypoints, volume.grid)
    print(f"Wrote {len(keypoints)} keypoints to {options.out}")
    return Log()


def build(options: Namespace) -> Log:
    common.check_output(options, Saved.DATABASE)
    database, log = build_database(
        common.cohort_of(options),
        reference=options.reference,
        columns=options.columns,
        run=common.run_of(options),
    )
    _save(database, options.out)
    log.notes.append(database.disclosure)
    return log


def add(options: Namespace) -> Log:
    database, log = add_subjects(
        open_database(options.database), common.cohort_of(options), common.run_of(options)
    )
    _save(database, options.database)
    return log


def remove(options: Namespace) -> Log:
    database = remove_subjects(open_database(options.database), options.ids)
    _save(database, options.database)
    return Log(database.removal_notes)


def info(options: Namespace) -> Log:
    database = open_database(options.database)
    database.check()
    print(database.summary)
    print(f"Subjects: {listing(database.ids)}")
    for name, cells in database.columns.items():
        print(f"{name}: {listing(sorted(set(cells) - {''}), 6)}")
    return Log([database.disclosure, *database.space.recipe.cautions])


def train(options: Namespace) -> Log:
    common.check_output(options, Saved.MODEL)
    settings, run = common.filled(KeypointSettings, options), common.run_of(options)
    model, log = train_keypoints(
        open_database(options.database), common.label_of(options), settings=settings, run=run
    )
    common.save_model(model, options.out)
    return log


def predict(options: Namespace) -> Log:
    run = common.run_of(options)
    if is_keypoint_model(options.source):
        return common.run_batch(_model_of(options), options, run)
    database = open_database(options.source)
    if options.label is None:
        raise InputError(f"A database can answer for any of its columns. Name one ({LABEL}).")
    classifier = KeypointClassifier(
        database,
        common.label_of(options),
        settings=common.filled(KeypointSettings, options),
        atlas=common.atlas_of(options),
        run=run,
    )
    log = common.run_batch(classifier, options, run)
    return Log(list(dict.fromkeys(classifier.log.notes + log.notes)), log.failures)


def evaluate(options: Namespace) -> Log:
    from brainpatterns.evaluation.keypoints import (
        evaluate_keypoints,
    )  # It brings scikit-learn, which is slow to load.

    database = open_database(options.database)
    return common.run_study(
        database,
        lambda study: evaluate_keypoints(
            database,
            common.label_of(options),
            atlas=common.atlas_of(options),
            settings=common.filled(KeypointSettings, options),
            options=study,
            run=common.run_of(options),
        ),
        options,
    )


def _model_of(options: Namespace) -> KeypointModel:
    """Options that a model has settled are refused, not ignored."""
    model = load_model(options.source, KeypointModel.kind)
    assert isinstance(model, KeypointModel)
    other_label = options.label and not has_column({model.label.name: ()}, options.label)
    settled = [
        OPTIONS[name] for name in _SETTLED if getattr(options, name) not in ([], OPTIONS[name].default)
    ]
    for option in [LABEL] * bool(other_label) + settled:
        raise InputError(
            f'{model.file} was trained on "{model.label.name}", so {option} cannot change it. Use the '
            "database."
        )
    return common.with_atlas_of(model, options)


def _save(database: Database, path: str) -> None:
    database.save(path)
    print(f"Wrote {path}: {database.summary}")
