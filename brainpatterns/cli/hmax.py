"""`brainpatterns hmax …`"""

from argparse import Namespace

from brainpatterns.cli import common
from brainpatterns.errors import InputError
from brainpatterns.hmax.model import load_model
from brainpatterns.hmax.training import HmaxSettings, train_hmax
from brainpatterns.progress import Log


def train(options: Namespace) -> Log:
    common.check_output(options.out, options.table, options.atlas, options.reference)
    if options.label is None and not options.controls_only:
        raise InputError("Name the column to predict (--label), or use controls alone (--controls-only).")
    model, log = train_hmax(
        common.cohort_of(options),
        options.label and common.label_of(options),
        common.atlas_of(options),
        reference=options.reference,
        settings=_settings(options, options.controls_only),
        run=common.run_of(options),
    )
    model.save(options.out)
    print(
        f"Wrote {options.out}, from {model.settings['scans']} scans and {len(model.space.regions)} regions."
    )
    return log


def predict(options: Namespace) -> Log:
    return common.run_batch(load_model(options.model), options, common.run_of(options))


def evaluate(options: Namespace) -> Log:
    from brainpatterns.evaluation.hmax import evaluate_hmax  # It brings scikit-learn, which is slow to load.

    findings = evaluate_hmax(
        common.cohort_of(options),
        common.label_of(options),
        common.atlas_of(options),
        reference=options.reference,
        settings=_settings(options, controls_only=False),
        options=common.study_of(options),
        other_regions=options.compare_regions,
        run=common.run_of(options),
    )
    return common.finish_study(findings, options.out)


def _settings(options: Namespace, controls_only: bool) -> HmaxSettings:
    plain = ("method", "regions", "normalise_to", "templates", "classifier", "seed")
    return HmaxSettings(controls_only=controls_only, **{name: getattr(options, name) for name in plain})
