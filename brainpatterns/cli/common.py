"""From parsed options to the engine's arguments, and the output that both methods share."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from tqdm import tqdm

from brainpatterns.atlas.atlas import Atlas, read_atlas
from brainpatterns.cohort.choice import LabelChoice
from brainpatterns.cohort.covariates import read_covariates
from brainpatterns.cohort.table import Cohort, gather_inputs, read_cohort
from brainpatterns.errors import InputError
from brainpatterns.io.builtin import aal_kept, aal_question
from brainpatterns.io.output_file import Saved, check_target
from brainpatterns.io.output_folder import filling
from brainpatterns.options import FDG_MODEL, T1_MODEL, for_command_line
from brainpatterns.parallel import cache as store
from brainpatterns.parallel.jobs import Run
from brainpatterns.preprocess.alignment import read_transform
from brainpatterns.progress import Log

if TYPE_CHECKING:
    from brainpatterns.evaluation.findings import Findings
    from brainpatterns.evaluation.study import StudyOptions
    from brainpatterns.keypoints.database import Database
    from brainpatterns.model.model import Model, Predictor

T = TypeVar("T")
M = TypeVar("M", bound="Model")

_MOST_PRINTED = 10
_READ = ("table", "model", "database", "source", "image", "atlas", "names", "reference", "test", "transform")


class _Bars:
    """A bar on standard error for each stage that lasts."""

    def __init__(self) -> None:
        self._bars: dict[str, tqdm] = {}

    def __call__(self, stage: str, done: int, total: int) -> None:
        if stage not in self._bars:
            self._bars[stage] = tqdm(desc=stage, total=total, delay=1, leave=False, mininterval=0.5, unit="")
        self._bars[stage].update(done - self._bars[stage].n)
        if done == total:
            self._bars.pop(stage).close()


def filled(settings: type[T], options: Namespace, **others: Any) -> T:
    """A dataclass of settings, with each field that has an option of the same name taken from it."""
    given = {name: getattr(options, name) for name in settings.__annotations__ if hasattr(options, name)}
    return settings(**given | others)


def run_of(options: Namespace) -> Run:
    return filled(Run, options, progress=_Bars())


def cohort_of(options: Namespace, table: str | None = None) -> Cohort:
    return read_cohort(table or options.table, options.folder, **_table_options(options))


def _table_options(options: Namespace) -> dict[str, str | None]:
    return {
        "id_column": options.id_column,
        "subject_column": options.subject_column,
        "suffix": options.suffix,
    }


def label_of(options: Namespace) -> LabelChoice:
    return filled(LabelChoice, options, column=options.label)


def atlas_of(options: Namespace) -> Atlas | None:
    return read_atlas(options.atlas, options.names) if options.atlas else None


def with_atlas_of(model: "M", options: Namespace) -> "M":
    return model.with_atlas(atlas_of(options)) if options.atlas else model


def inputs_of(options: Namespace) -> list[str | None]:
    """The files that a command names to be read."""
    return [*getattr(options, "inputs", ()), *(getattr(options, name, None) for name in _READ)]


def check_output(options: Namespace, saved: Saved) -> None:
    """Refuse before the work, not after it."""
    check_target(options.out, saved, inputs_of(options))


def run_batch(predictor: "Predictor", options: Namespace, run: Run) -> Log:
    from brainpatterns.evaluation.batch import predict_batch

    with filling(options.out, options.replace, inputs_of(options)) as folder:
        batch = predict_batch(
            predictor,
            gather_inputs(options.inputs, options.folder, **_table_options(options)),
            folder,
            transform=options.transform and read_transform(options.transform),
            covariates=read_covariates(options.covariates),
            maps=options.maps,
            tables=options.tables,
            aligned=options.aligned,
            report=options.report,
            wording=for_command_line,
            run=run,
        )
    if len(batch.sentences) <= _MOST_PRINTED:
        for id_, sentence in zip(batch.table["id"], batch.sentences, strict=True):
            print(f"{id_}: {sentence}")
    if batch.metrics:
        print(batch.summary)
    print(f"Wrote {Path(options.out) / 'predictions.csv'}")
    return batch.log


def run_study(
    source: "Cohort | Database", evaluate: "Callable[[StudyOptions], Findings]", options: Namespace
) -> Log:
    from brainpatterns.evaluation.study import StudyOptions
    from brainpatterns.evaluation.study_folder import claim_for_study, study_scans
    from brainpatterns.model.metrics import headline

    study = filled(StudyOptions, options, test=options.test and cohort_of(options, options.test))
    with filling(options.out, options.replace, inputs_of(options)) as folder:
        claim_for_study(folder, study_scans(source, study), study)
        findings = evaluate(study)
        findings.save(folder, for_command_line)
    for name, own in findings.metrics["methods"].items():
        if name in findings.titles:
            print(f"{name}: {headline(own)}")
    if held_out := findings.study.held_out:
        for site, own in findings.metrics["subgroups"][held_out.name].items():
            print(f"{held_out.name} {site}, {own['scans']} scans: {headline(own)}")
    print(f"Wrote {Path(options.out) / 'report.html'}")
    return Log(findings.log.notes + findings.metrics["warnings"], findings.log.failures)


def save_model(model: "Model", out: str) -> None:
    model.save(out)
    # Its cautions are in the log, which is printed next.
    print(f"Wrote {out}", *(f"{heading}: {text}" for heading, text in model.card.entries().items()), sep="\n")


def calibrate(options: Namespace) -> Log:
    from brainpatterns.model import calibrating
    from brainpatterns.model.loading import load_model

    check_output(options, Saved.MODEL)
    model, log = calibrating.calibrate(load_model(options.model), cohort_of(options), run=run_of(options))
    save_model(model, options.out)
    return log


def models(options: Namespace) -> Log:
    from brainpatterns.model.loading import load_model

    if options.any_model:
        print(for_command_line(str(load_model(options.any_model).card)))
    else:
        print(*(f"{name}\n{load_model(name).card}" for name in (T1_MODEL, FDG_MODEL)), sep="\n\n")
    return Log()


def get_aal(options: Namespace) -> Log:
    from brainpatterns.atlas import getting

    if not (options.aal_file or options.yes or _agrees(aal_question())):
        raise InputError("Nothing was downloaded. To agree to it beforehand, add --yes.")
    getting.get_aal(options.aal_file)
    return Log([aal_kept()])


def _agrees(question: str) -> bool:
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


def cache(options: Namespace) -> Log:
    size = store.trim(0 if options.clear else store.size_limit())
    print(f"{store.cache_folder()} holds {size / 1e6:.0f} MB, of at most {store.size_limit() / 1e6:.0f} MB.")
    return Log()
