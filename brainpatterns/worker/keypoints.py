"""The tasks of the KeypointKDE panel."""

from collections.abc import Callable

from brainpatterns import api
from brainpatterns.worker.context import Context
from brainpatterns.worker.loading import Values, atlas_of, release_files, study_of
from brainpatterns.worker.replies import columns_summary, study_reply, told


def describe(context: Context, database: str) -> Values:
    opened = api.open_database(database)
    return {"message": _size(opened)} | columns_summary(opened.columns)


def build(context: Context, out: str, cohort: Values, reference: str | None) -> Values:
    found = api.read_cohort(**cohort)
    return _save(context, out, lambda: api.build_database(found, reference=reference, run=context.run))


def add(context: Context, database: str, cohort: Values) -> Values:
    found = api.read_cohort(**cohort)
    return _save(context, database, lambda: api.add_subjects(api.open_database(database), found, context.run))


def remove(context: Context, database: str, ids: list[str]) -> Values:
    return _save(
        context, database, lambda: (api.remove_subjects(api.open_database(database), ids), api.Log())
    )


def evaluate(context: Context, out: str, study: Values, cohort: Values, predictor: Values) -> Values:
    with context.staged_folder(out) as staging:
        findings = api.evaluate_keypoints(
            api.open_database(predictor["database"]),
            api.LabelChoice(**predictor["label"]),
            atlas=predictor["atlas"] and atlas_of(predictor["atlas"]),
            settings=api.KeypointSettings(**predictor["settings"]),
            options=study_of(study, cohort),
            run=context.run,
        )
        context.progress("Writing the report")
        findings.save(staging)
    return study_reply(findings)


def extract(context: Context, image: str, out: str) -> Values:
    volume = api.read_volume(image, average_frames=context.run.average_frames)
    with context.staged_file(out) as staged:
        keypoints = api.extract_keypoints(volume, threads=context.run.cores)
        api.write_key_file(staged, keypoints, volume.grid)
    return {"message": f"Wrote {len(keypoints)} keypoints to {out}."}


def _save(context: Context, out: str, make: Callable[[], tuple[api.Database, api.Log]]) -> Values:
    with context.staged_file(out) as staged:
        database, log = make()
        database.save(staged)
        release_files()
    return told(f"Saved {out}. {_size(database)}", log)


def _size(database: api.Database) -> str:
    source = "scans" if database.space.from_scans else ".key files"
    return f"{len(database)} subjects with {database.keypoint_count:,} keypoints, from {source}."
