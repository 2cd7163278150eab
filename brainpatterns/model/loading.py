"""Reading a model of either module, in any released format."""

from dataclasses import replace
from pathlib import Path

from brainpatterns.io import storage
from brainpatterns.model.control_model import ControlModel
from brainpatterns.model.hmax_model import HmaxModel
from brainpatterns.model.keypoint_model import KeypointModel
from brainpatterns.model.migrations import from_format_1

_CLASSES: dict[str, type[HmaxModel | KeypointModel]] = {
    each.kind: each for each in (HmaxModel, KeypointModel)
}


def load_model(path: str | Path, kind: str | None = None) -> HmaxModel | KeypointModel:
    """Read a model that `save` wrote. With `HmaxModel.kind` or `KeypointModel.kind`, refuse the other.

    Examples
    --------
    >>> model.save("demo.bphmax")
    >>> api.load_model("demo.bphmax").card.module
    'BrainHMAX'
    """
    with storage.opened(path, *([kind] if kind else _CLASSES)) as (manifest, arrays):
        if manifest["format"] == 1:
            manifest, arrays = from_format_1(manifest, arrays)
        class_ = ControlModel if manifest["card"]["method"] == "controls" else _CLASSES[manifest["kind"]]
        return replace(class_.from_stored(manifest, arrays), file=Path(path).name)
