"""What a ready-made model says when it refuses a scan that suits the other one."""

from dataclasses import replace

from brainpatterns.errors import InputError, MisfitError
from brainpatterns.io.reading import VolumeSource
from brainpatterns.model.loading import load_model
from brainpatterns.model.model import Predictor
from brainpatterns.options import FDG_MODEL, T1_MODEL
from brainpatterns.parallel.jobs import Run
from brainpatterns.preprocess.measuring import measure
from brainpatterns.progress import silent

_OTHER = {FDG_MODEL: (T1_MODEL, "a T1 MRI scan"), T1_MODEL: (FDG_MODEL, "an FDG PET scan")}
_COMMANDS = {"BrainHMAX": "hmax", "KeypointKDE": "keypoints"}


def with_advice(error: InputError, predictor: Predictor, scan: VolumeSource, run: Run) -> InputError:
    """The same error, unless the other ready-made model would take the scan."""
    chosen = getattr(predictor, "file", None)
    if not isinstance(error, MisfitError) or chosen not in _OTHER:
        return error
    name, kind = _OTHER[chosen]
    other = load_model(name)
    (measured,) = measure(other.measurer, [scan], replace(run, progress=silent))
    if isinstance(measured, InputError) or other.likeness(measured).refusal:
        return error
    module = other.card.module
    return MisfitError(
        f"{chosen} does not take this scan, which looks like {kind}. It suits {name}: open the {module} "
        f"module, or run: brainpatterns {_COMMANDS[module]} predict {name}"
    )
