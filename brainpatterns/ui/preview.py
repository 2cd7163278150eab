"""Asking the worker about an input as soon as it is chosen."""

from collections.abc import Callable
from typing import Any

import qt
from slicer.i18n import tr as _

from brainpatterns.errors import InputError
from brainpatterns.ui.jobs import Job, Values
from brainpatterns.ui.wording import set_text

_PAUSE_MS = 300  # so that a path is not looked up at every keystroke


class Preview:
    """Keeps a label describing an input. `key` changes with the input, and is empty while there is none."""

    def __init__(
        self,
        label: Any,
        key: Callable[[], object],
        make: Callable[[], Job],
        on_result: Callable[[Values], None] = lambda result: None,
    ) -> None:
        self._label, self._key, self._make, self._on_result = label, key, make, on_result
        self._asked: object = None
        self._job: Job | None = None
        self._timer = qt.QTimer(label)
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._ask)
        label.visible = False

    @property
    def pending(self) -> bool:
        return bool(self._job or self._timer.isActive())

    def refresh(self) -> None:
        if (key := self._key()) != self._asked:
            self._asked, self._job = key, None
            set_text(self._label, _("Reading…") if key else "")
            if key:
                self._timer.start(_PAUSE_MS)
            else:
                self._timer.stop()
                self._on_result({})

    def stop(self) -> None:
        self._timer.stop()
        self._job = None

    def _ask(self) -> None:
        try:
            self._job = self._make()
        except InputError as error:
            set_text(self._label, str(error))
            self._on_result({})
            return
        self._job.on_end = self._show
        self._job.start()

    def _show(self, job: Job) -> None:
        if job is not self._job:
            return  # The input has changed since.
        self._job, result = None, job.result or {}
        set_text(self._label, job.error or result.get("message", ""), *result.get("notes", []))
        self._on_result(result)
