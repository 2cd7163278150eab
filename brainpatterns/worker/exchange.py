"""Messages between Slicer and the worker: lines of JSON, with arrays in .npy files beside them."""

import json
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from brainpatterns.geometry.volume import Volume


def encode(message: object, folder: Path) -> bytes:
    def stand_in(value: object) -> object:
        if isinstance(value, Volume):
            return {"$volume": [value.array, value.affine, value.name]}
        if isinstance(value, np.ndarray):
            path = folder / f"{uuid.uuid4().hex}.npy"
            np.save(path, value, allow_pickle=False)
            return {"$array": str(path)}
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, Path):
            return str(value)
        raise TypeError(f"A {type(value).__name__} cannot be sent.")

    return json.dumps(message, default=stand_in).encode() + b"\n"


def decode(line: bytes) -> Any:
    def restored(entry: dict[str, Any]) -> object:
        # A table may have any heading, but its columns are lists of plain values.
        if isinstance(entry.get("$array"), str):
            return np.load(entry["$array"], allow_pickle=False)
        if isinstance(parts := entry.get("$volume"), list) and parts and isinstance(parts[0], np.ndarray):
            return Volume(*parts)
        return entry

    return json.loads(line, object_hook=restored)
