"""From parsed options to the engine's arguments, and the output that both methods share."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from brainpatterns.atlas.atlas import Atlas, read_atlas
from brainpatterns.cohort.choice import LabelChoice
from brainpatterns.cohort.table import Cohort, gather_inputs, read_cohort
from brainpatterns.errors import InputError
from brainpatterns.parallel import cache as store
from brainpatterns.parallel.jobs import Run
from brainpatterns.preprocess.alignment import read_transform
from brainpatterns.progress import Log

if TYPE_CHECKING:
    from brainpatterns.evaluation.findings import Findings
    from brainpatterns.evaluation.study import StudyOptions
    from brainpatterns.model.result import Predictor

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


def run_of(options: Namespace) -> Run:
    return Run(options.workers, options.scheduler, not options.no_cache, options.average_frames, _Bars())


def cohort_of(options: Namespace) -> Cohort:
    return read_cohort(options.table, options.folder, id_column=options.id_column)


def label_of(options: Namespace) -> LabelChoice:
    return LabelChoice(options.label, options.control, options.threshold, options.classes, options.where)


def atlas_of(options: Namespace) -> Atlas:
    return read_atlas(options.atlas, options.atlas_names)


def study_of(options: Namespace) -> "StudyOptions":
    from brainpatterns.evaluation.study import StudyOptions

    check_output(options.out, is_folder=True)
    plain = ("folds", "seed", "adjust", "balance", "match", "hold_out", "shuffle", "export_features", "quick")
    test = options.test and read_cohort(options.test, options.folder, id_column=options.id_column)
    return StudyOptions(test=test, **{name: getattr(options, name) for name in plain})


def check_output(out: str, *inputs: str | None, is_folder: bool = False) -> None:
    """Refuse before the work, not after it, and never write over an input."""
    path = Path(out)
    if path.exists() and path.is_dir() != is_folder:
        kinds = ("a file", "a folder") if is_folder else ("a folder", "a file")
        raise InputError(f"{out} is {kinds[0]}, and --out needs the name of {kinds[1]}.")
    if any(given and path.resolve() == Path(given).resolve() for given in inputs):
        raise InputError(f"{out} is one of the inputs. Give --out another name.")


def run_batch(predictor: "Predictor", options: Namespace, run: Run) -> Log:
    from brainpatterns.evaluation.metrics import headline
    from brainpatterns.model.predicting import predict_batch

    check_output(options.out, is_folder=True)
    batch = predict_batch(
        predictor,
        gather_inputs(options.inputs, options.folder, id_column=options.id_column),
        options.out,
        transform=options.transform and read_transform(options.transform),
        maps=not options.no_maps,
        tables=options.tables,
        aligned=options.save_aligned,
        run=run,
    )
    if len(batch.sentences) <= _MOST_PRINTED:
        for id_, sentence in zip(batch.table["id"], batch.sentences, strict=True):
            print(f"{id_}: {sentence}")
    if batch.metrics:
        print(f"On the {batch.metrics['scans']} labelled scans: {headline(batch.metrics)}")
    print(f"Wrote {Path(options.out) / 'predictions.csv'}")
    return batch.log


def finish_study(findings: "Findings", out: str) -> Log:
    from brainpatterns.evaluation.metrics import headline

    findings.save(out)
    for name in (name for name in findings.metrics["methods"] if "-" not in name):
        print(f"{name}: {headline(findings.metrics['methods'][name])}")
    print(f"Wrote {Path(out) / 'report.html'}")
    return Log(findings.log.notes + findings.metrics["warnings"], findings.log.failures)


def cache(options: Namespace) -> Log:
    size = store.trim(0 if options.clear else store.size_limit())
    print(f"{store.cache_folder()} holds {size / 1e6:.0f} MB, of at most {store.size_limit() / 1e6:.0f} MB.")
    return Log()
