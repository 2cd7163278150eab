"""The tasks of the KeypointKDE panel."""

from collections.abc import Callable

from brainpatterns import api
from brainpatterns.evaluation.study_folder import claim_for_study, study_scans
from brainpatterns.io.output_file import Saved
from brainpatterns.model.loading import is_keypoint_model
from brainpatterns.options import for_panel
from brainpatterns.worker.context import Context
from brainpatterns.worker.loading import Values, atlas_of, predictor_of, release_files, study_of, warmed
from brainpatterns.worker.replies import card_reply, columns_summary, study_reply, told


def summary(context: Context, database: str) -> Values:
    if is_keypoint_model(database):
        return card_reply(warmed(predictor_of(context, {"database": database, "atlas": None})))
    opened = api.open_database(database)
    return {"message": opened.summary, "notes": opened.space.recipe.cautions} | columns_summary(
        opened.columns
    )


def build(context: Context, out: str, cohort: Values, reference: str | None, columns: list[str]) -> Values:
    found = api.read_cohort(**cohort)
    return _save(
        context, out, lambda: api.build_database(found, reference=reference, columns=columns, run=context.run)
    )


def add(context: Context, database: str, cohort: Values) -> Values:
    found = api.read_cohort(**cohort)
    return _save(context, database, lambda: api.add_subjects(api.open_database(database), found, context.run))


def remove(context: Context, database: str, ids: list[str]) -> Values:
    return _save(
        context, database, lambda: (api.remove_subjects(api.open_database(database), ids), api.Log())
    )


def train(context: Context, out: str, predictor: Values) -> Values:
    label, settings = api.LabelChoice(**predictor["label"]), api.KeypointSettings(**predictor["settings"])
    with context.staged_file(out, Saved.MODEL) as staged:
        model, log = api.train_keypoints(
            api.open_database(predictor["database"]), label, settings=settings, run=context.run
        )
        context.progress("Saving")
        model.save(staged)
    return told(
        f"Saved {out}.\n{model.card}",
        api.Log([note for note in log.notes if note not in model.card.cautions]),
    )


def evaluate(
    context: Context, out: str, study: Values, cohort: Values, predictor: Values, replace: bool = False
) -> Values:
    database, options = api.open_database(predictor["database"]), study_of(study, cohort)
    with context.staged_folder(out, replace, [predictor["database"], study.get("test")]) as staging:
        claim_for_study(staging, study_scans(database, options), options)
        findings = api.evaluate_keypoints(
            database,
            api.LabelChoice(**predictor["label"]),
            atlas=predictor["atlas"] and atlas_of(predictor["atlas"]),
            settings=api.KeypointSettings(**predictor["settings"]),
            options=options,
            run=context.run,
        )
        context.progress("Writing the report")
        findings.save(staging, for_panel)
    return study_reply(findings)


def extract(context: Context, image: str, out: str) -> Values:
    volume = api.read_volume(image, average_frames=context.run.average_frames)
    with context.staged_file(out, Saved.KEY_FILE) as staged:
        keypoints = api.extract_keypoints(volume, threads=context.run.cores)
        context.progress("Saving")
        api.write_key_file(staged, keypoints, volume.grid)
    return {"message": f"Wrote {len(keypoints)} keypoints to {out}."}


def _save(context: Context, out: str, make: Callable[[], tuple[api.Database, api.Log]]) -> Values:
    with context.staged_file(out, Saved.DATABASE) as staged:
        database, log = make()
        context.progress("Saving")
        release_files()
        database.save(staged)
    log.notes += database.removal_notes
    return told(f"Saved {out}. {database.summary} {database.disclosure}", log)
