"""`brainpatterns keypoints …`"""

from argparse import Namespace

from brainpatterns.cli import common
from brainpatterns.io.reading import read_volume
from brainpatterns.keypoints.building import add_subjects, build_database, remove_subjects
from brainpatterns.keypoints.classifier import KeypointClassifier, KeypointSettings
from brainpatterns.keypoints.database import Database, open_database
from brainpatterns.keypoints.keyfile import write_key_file
from brainpatterns.keypoints.sift.extraction import extract_keypoints
from brainpatterns.progress import Log
from brainpatterns.text import listing


def extract(options: Namespace) -> Log:
    common.check_output(options.out, options.image)
    volume = read_volume(options.image, average_frames=options.average_frames)
    keypoints = extract_keypoints(volume, threads=common.run_of(options).cores)
    write_key_file(options.out, keypoints, volume.grid)
    print(f"Wrote {len(keypoints)} keypoints to {options.out}")
    return Log()


def build(options: Namespace) -> Log:
    common.check_output(options.out, options.table, options.reference)
    database, log = build_database(
        common.cohort_of(options), reference=options.reference, run=common.run_of(options)
    )
    _save(database, options.out)
    return log


def add(options: Namespace) -> Log:
    database, log = add_subjects(
        open_database(options.database), common.cohort_of(options), common.run_of(options)
    )
    _save(database, options.database)
    return log


def remove(options: Namespace) -> Log:
    _save(remove_subjects(open_database(options.database), options.ids), options.database)
    return Log()


def info(options: Namespace) -> Log:
    database = open_database(options.database)
    source = "scans" if database.space.from_scans else ".key files"
    print(f"{len(database)} subjects with {database.keypoint_count} keypoints, from {source}.")
    print(f"Subjects: {listing(database.ids)}")
    for name, cells in database.columns.items():
        print(f"{name}: {listing(sorted(set(cells) - {''}), 6)}")
    return Log()


def predict(options: Namespace) -> Log:
    run = common.run_of(options)
    classifier = KeypointClassifier(
        open_database(options.database),
        common.label_of(options),
        settings=_settings(options),
        atlas=options.atlas and common.atlas_of(options),
        run=run,
    )
    log = common.run_batch(classifier, options, run)
    return Log(list(dict.fromkeys(classifier.log.notes + log.notes)), log.failures)


def evaluate(options: Namespace) -> Log:
    from brainpatterns.evaluation.keypoints import (
        evaluate_keypoints,
    )  # It brings scikit-learn, which is slow to load.

    findings = evaluate_keypoints(
        open_database(options.database),
        common.label_of(options),
        atlas=options.atlas and common.atlas_of(options),
        settings=_settings(options),
        options=common.study_of(options),
        run=common.run_of(options),
    )
    return common.finish_study(findings, options.out)


def _settings(options: Namespace) -> KeypointSettings:
    return KeypointSettings(options.method, options.keep, options.fdr)


def _save(database: Database, path: str) -> None:
    database.save(path)
    print(f"Wrote {path}, with {len(database)} subjects and {database.keypoint_count} keypoints.")
