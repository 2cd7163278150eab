"""Reading a model of either module, in any released format."""

from dataclasses import replace
from pathlib import Path

from brainpatterns.errors import InputError
from brainpatterns.io import storage
from brainpatterns.io.builtin import aal_file, builtin_name, located
from brainpatterns.model.control_model import ControlModel
from brainpatterns.model.hmax_model import HmaxModel
from brainpatterns.model.keypoint_model import KeypointModel
from brainpatterns.model.migrations import from_format_1
from brainpatterns.options import FDG_MODEL, T1_MODEL

_CLASSES: dict[str, type[HmaxModel | KeypointModel]] = {
    each.kind: each for each in (HmaxModel, KeypointModel)
}


def is_keypoint_model(path: str | Path) -> bool:
    """As against a database. Nothing ready-made is a database."""
    return bool(builtin_name(path)) or storage.kind_of(path) == KeypointModel.kind


def load_model(path: str | Path, kind: str | None = None) -> HmaxModel | KeypointModel:
    """Read a model that `save` wrote. With `HmaxModel.kind` or `KeypointModel.kind`, refuse the other.

    `path` may name a ready-made model. Its regions are then AAL's, if that has been got.

    Examples
    --------
    >>> model.save("demo.bphmax")
    >>> api.load_model("demo.bphmax").card.module
    'BrainHMAX'
    """
    if (name := builtin_name(path)) and name not in (T1_MODEL, FDG_MODEL):
        raise InputError(f"There is no ready-made model {path}. Choose {T1_MODEL} or {FDG_MODEL}.")
    with storage.opened(located(path), *([kind] if kind else _CLASSES)) as (manifest, arrays):
        if manifest["format"] == 1:
            manifest, arrays = from_format_1(manifest, arrays)
        class_ = ControlModel if manifest["card"]["method"] == "controls" else _CLASSES[manifest["kind"]]
        model = replace(class_.from_stored(manifest, arrays), file=name or Path(path).name)
    return model.with_atlas(aal_file()) if name and aal_file().is_file() else model
