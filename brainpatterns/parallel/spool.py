"""Collecting a cohort's arrays without holding them in memory."""

import tempfile
import weakref

import numpy as np

from brainpatterns.errors import InputError


class Spool:
    """Arrays appended along their first axis to a temporary file, which the system can page out."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the spool)
        weakref.finalize(self, self._file.close)
        self._empty = np.empty(0)

    def append(self, rows: np.ndarray) -> None:
        self._empty = np.empty((0, *rows.shape[1:]), rows.dtype)
        try:
            self._file.write(rows.tobytes())
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"Cannot write to {tempfile.gettempdir()}: {error.strerror}. Free some space there, "
                "or point TMPDIR at a larger disk."
            ) from error

    def joined(self) -> np.ndarray:
        """Everything appended, as one read-only array."""
        if not self._file.tell():
            return self._empty
        return np.asarray(np.memmap(self._file, self._empty.dtype, "r")).reshape(-1, *self._empty.shape[1:])
