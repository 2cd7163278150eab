"""`brainpatterns hmax …`"""

from argparse import Namespace

from brainpatterns.cli import common
from brainpatterns.errors import InputError
from brainpatterns.io.output_file import Saved
from brainpatterns.model.hmax_model import HmaxModel
from brainpatterns.model.hmax_training import HmaxSettings, train_hmax
from brainpatterns.model.loading import load_model
from brainpatterns.options import CONTROLS_ONLY, LABEL
from brainpatterns.progress import Log


def train(options: Namespace) -> Log:
    common.check_output(options, Saved.MODEL)
    if options.label is None and not options.controls_only:
        raise InputError(f"Name the column to predict ({LABEL}), or use controls alone ({CONTROLS_ONLY}).")
    model, log = train_hmax(
        common.cohort_of(options),
        options.label and common.label_of(options),
        common.atlas_of(options),
        reference=options.reference,
        settings=common.filled(HmaxSettings, options),
        run=common.run_of(options),
    )
    common.save_model(model, options.out)
    return log


def predict(options: Namespace) -> Log:
    model = common.with_atlas_of(load_model(options.model, HmaxModel.kind), options)
    return common.run_batch(model, options, common.run_of(options))


def evaluate(options: Namespace) -> Log:
    from brainpatterns.evaluation.hmax import evaluate_hmax  # It brings scikit-learn, which is slow to load.

    cohort = common.cohort_of(options)
    return common.run_study(
        cohort,
        lambda study: evaluate_hmax(
            cohort,
            common.label_of(options),
            common.atlas_of(options),
            reference=options.reference,
            settings=common.filled(HmaxSettings, options),
            options=study,
            other_regions=options.other_regions,
            run=common.run_of(options),
        ),
        options,
    )
