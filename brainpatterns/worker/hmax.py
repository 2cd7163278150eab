"""The tasks of the BrainHMAX panel."""

from typing import Any

from brainpatterns import api
from brainpatterns.atlas.presets import PRESETS
from brainpatterns.evaluation.study_folder import claim_for_study, study_scans
from brainpatterns.io.output_file import Saved
from brainpatterns.options import for_panel
from brainpatterns.worker.context import Context
from brainpatterns.worker.loading import Values, atlas_of, predictor_of, release_files, study_of, warmed
from brainpatterns.worker.replies import card_reply, study_reply, told


def card(context: Context, model: str) -> Values:
    return card_reply(warmed(predictor_of(context, {"model": model})))


def regions(context: Context, atlas: Values) -> Values:
    found, presets = atlas_of(atlas), {}
    for preset in PRESETS:
        try:
            presets[preset] = [found.names[label] for label in found.select([preset])]
        except api.InputError:
            presets[preset] = []  # It is not AAL.
    message = f"{len(found.names)} regions" + (f", recognised as {found.scheme}." if found.scheme else ".")
    return {"message": message, "names": list(dict.fromkeys(found.names.values())), "presets": presets}


def train(context: Context, out: str, **training: Any) -> Values:
    with context.staged_file(out, Saved.MODEL) as staged:
        model, log = api.train_hmax(**_arguments(context, **training))
        context.progress("Saving")
        release_files()
        model.save(staged)
    return told(f"Saved {out}. It looks in {len(model.space.regions)} regions.", log)


def evaluate(
    context: Context,
    out: str,
    study: Values,
    other_regions: list[str],
    replace: bool = False,
    **training: Any,
) -> Values:
    options = study_of(study, training["cohort"])
    with context.staged_folder(out, replace, [training["cohort"]["table"], study.get("test")]) as staging:
        arguments = _arguments(context, **training)
        claim_for_study(staging, study_scans(arguments["table"], options), options)
        findings = api.evaluate_hmax(**arguments, options=options, other_regions=other_regions)
        context.progress("Writing the report")
        findings.save(staging, for_panel)
    return study_reply(findings)


def layer(context: Context, scan: api.Volume, choice: Values) -> Values:
    return {"layer": api.hmax_layer(scan, **choice)}


def _arguments(
    context: Context,
    cohort: Values,
    label: Values | None,
    atlas: Values | None,
    reference: str | None,
    settings: Values,
) -> Values:
    return {
        "table": api.read_cohort(**cohort),
        "label": label and api.LabelChoice(**label),
        "atlas": atlas and atlas_of(atlas),
        "reference": reference,
        "settings": api.HmaxSettings(**settings),
        "run": context.run,
    }
