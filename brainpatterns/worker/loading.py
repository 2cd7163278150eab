"""From a request's plain values to the engine's objects. The slow ones are kept for the next request."""

import gc
import importlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from brainpatterns import api
from brainpatterns.atlas.name_tables import tables_beside
from brainpatterns.io.builtin import aal_file, builtin_name
from brainpatterns.model.loading import is_keypoint_model
from brainpatterns.model.model import Predictor
from brainpatterns.parallel.cache import digest
from brainpatterns.preprocess.recipe import Reading
from brainpatterns.worker.context import Context
from brainpatterns.worker.nodes import as_its_file

T = TypeVar("T")
Values: TypeAlias = dict[str, Any]

_kept: dict[str, tuple[str, Any]] = {}


def _keep(kind: str, key: str, load: Callable[[], T]) -> T:
    if kind not in _kept or _kept[kind][0] != key:
        _kept.pop(kind, None)
        _kept[kind] = key, load()
    return _kept[kind][1]


def release_files() -> None:
    """Windows cannot replace a file that is mapped into memory."""
    _kept.clear()
    gc.collect()


def _stamp(path: str | None) -> object:
    if builtin_name(path):  # It changes only by getting AAL's names.
        return path, _stamp(str(aal_file()))
    if path:
        with suppress(OSError):  # The reader will say what is wrong.
            status = Path(path).stat()
            return path, status.st_mtime_ns, status.st_size
    return path


def _atlas_key(values: Values | None) -> str:
    if values is None:
        return ""
    labels = values["labels"]
    return digest(labels.array.T, labels.affine, values["names"], values["file"], _stamp(values["table"]))


def atlas_of(values: Values) -> api.Atlas:
    """Its names come from the chosen table, else from the scene, else from a table beside its file."""

    def read() -> api.Atlas:
        names = values["table"] or dict(values["names"]) or None
        labels = as_its_file(values["labels"], values["source"]) or values["labels"]
        if names is None and values["file"]:
            with suppress(api.InputError, OSError):  # The node may have outlived its file.
                if list(tables_beside(Path(values["file"]))):
                    return api.read_atlas(labels, api.read_atlas(values["file"]).names)
        return api.read_atlas(labels, names)

    return _keep("atlas", _atlas_key(values), read)


def study_of(values: Values, cohort: Values) -> api.StudyOptions:
    options = api.StudyOptions(**values)
    if options.test is None:
        return options
    return replace(options, test=api.read_cohort(**cohort | {"table": values["test"]}))


def _keypoint_model(values: Values) -> api.KeypointModel:
    model = api.load_model(values["database"], api.KeypointModel.kind)
    assert isinstance(model, api.KeypointModel)
    return model.with_atlas(atlas_of(values["atlas"])) if values["atlas"] else model


def warmed(model: Predictor) -> Predictor:
    """Do the imports and the set-up of a first scan now, while the user is still choosing one."""
    for module in ("SimpleITK", "brainpatterns.io.nifti", "scipy.spatial"):
        importlib.import_module(module)
    if reference := model.recipe.reference:
        with suppress(api.InputError):
            model.measurer.measure(reference.target.mean, Reading(), 1)
    return model


def predictor_of(context: Context, values: Values) -> Predictor:
    """A model, or a database with its label, settings and atlas."""
    if "model" in values:
        return _keep(
            "model",
            digest(_stamp(values["model"])),
            lambda: api.load_model(values["model"], api.HmaxModel.kind),
        )
    if is_keypoint_model(values["database"]):
        key = digest(_stamp(values["database"]), _atlas_key(values["atlas"]))
        return _keep("classifier", key, lambda: _keypoint_model(values))

    def learn() -> api.KeypointClassifier:
        return api.KeypointClassifier(
            api.open_database(values["database"]),
            api.LabelChoice(**values["label"]),
            settings=api.KeypointSettings(**values["settings"]),
            atlas=values["atlas"] and atlas_of(values["atlas"]),
            run=context.run,
        )

    choices = values["label"], values["settings"], context.run_options, _atlas_key(values["atlas"])
    return _keep("classifier", digest(_stamp(values["database"]), *choices), learn)
