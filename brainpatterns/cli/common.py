"""From parsed options to the engine's arguments, and the output that both methods share."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from tqdm import tqdm

from brainpatterns.atlas.atlas import Atlas, read_atlas
from brainpatterns.cohort.choice import LabelChoice
from brainpatterns.cohort.covariates import read_covariates
from brainpatterns.cohort.table import Cohort, gather_inputs, read_cohort
from brainpatterns.errors import InputError
from brainpatterns.options import for_command_line
from brainpatterns.parallel import cache as store
from brainpatterns.parallel.jobs import Run
from brainpatterns.preprocess.alignment import read_transform
from brainpatterns.progress import Log

if TYPE_CHECKING:
    from brainpatterns.evaluation.findings import Findings
    from brainpatterns.evaluation.study import StudyOptions
    from brainpatterns.model.model import Model, Predictor

T = TypeVar("T")

_MOST_PRINTED = 10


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


def study_of(options: Namespace) -> "StudyOptions":
    from brainpatterns.evaluation.study import StudyOptions

    check_output(options.out, is_folder=True)
    return filled(StudyOptions, options, test=options.test and cohort_of(options, options.test))


def check_output(out: str, *inputs: str | None, is_folder: bool = False) -> None:
    """Refuse before the work, not after it, and never write over an input."""
    path = Path(out)
    if path.exists() and path.is_dir() != is_folder:
        kinds = ("a file", "a folder") if is_folder else ("a folder", "a file")
        raise InputError(f"{out} is {kinds[0]}, and --out needs the name of {kinds[1]}.")
    if any(given and path.resolve() == Path(given).resolve() for given in inputs):
        raise InputError(f"{out} is one of the inputs. Give --out another name.")


def run_batch(predictor: "Predictor", options: Namespace, run: Run) -> Log:
    from brainpatterns.evaluation.batch import predict_batch

    check_output(options.out, is_folder=True)
    batch = predict_batch(
        predictor,
        gather_inputs(options.inputs, options.folder, **_table_options(options)),
        options.out,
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


def finish_study(findings: "Findings", out: str) -> Log:
    from brainpatterns.model.metrics import headline

    findings.save(out, for_command_line)
    for name, own in findings.metrics["methods"].items():
        if name in findings.titles:
            print(f"{name}: {headline(own)}")
    if held_out := findings.study.held_out:
        for site, own in findings.metrics["subgroups"][held_out.name].items():
            print(f"{held_out.name} {site}, {own['scans']} scans: {headline(own)}")
    print(f"Wrote {Path(out) / 'report.html'}")
    return Log(findings.log.notes + findings.metrics["warnings"], findings.log.failures)


def save_model(model: "Model", out: str) -> None:
    model.save(out)
    # Its cautions are in the log, which is printed next.
    print(f"Wrote {out}", *(f"{heading}: {text}" for heading, text in model.card.entries().items()), sep="\n")


def calibrate(options: Namespace) -> Log:
    from brainpatterns.model import calibrating
    from brainpatterns.model.loading import load_model

    check_output(options.out, options.model, options.table)
    model, log = calibrating.calibrate(load_model(options.model), cohort_of(options), run=run_of(options))
    save_model(model, options.out)
    return log


def models(options: Namespace) -> Log:
    from brainpatterns.model.loading import load_model

    print(for_command_line(str(load_model(options.model).card)))
    return Log()


def cache(options: Namespace) -> Log:
    size = store.trim(0 if options.clear else store.size_limit())
    print(f"{store.cache_folder()} holds {size / 1e6:.0f} MB, of at most {store.size_limit() / 1e6:.0f} MB.")
    return Log()
