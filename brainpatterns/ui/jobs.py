"""Running the engine in one lasting background process, so that Slicer never waits for it."""

import logging
import os
import shutil
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import qt
import slicer
from slicer.i18n import tr as _

import brainpatterns
from brainpatterns.errors import Cancelled, InputError
from brainpatterns.options import for_panel
from brainpatterns.worker.exchange import decode, encode
from brainpatterns.worker.stopping import GRACE_SECONDS, end_group, remove_leftovers

Values: TypeAlias = dict[str, Any]

_PATIENCE_MS = round(1000 * GRACE_SECONDS) + 300


@dataclass(eq=False)
class Job:
    """One call of a task, named as module.function within `brainpatterns.worker`.

    Attributes
    ----------
    apply
        Puts the result in the scene. Nothing else does, so a job that fails or is cancelled adds nothing.
    retract
        Takes from the scene what an error has shown to be out of date.
    result, error
        Once it has `ended`, it has one of them, or neither if it was cancelled.
    """

    task: str
    arguments: Values = field(default_factory=dict)
    run: Values = field(default_factory=dict)
    apply: Callable[[Values], None] = lambda result: None
    retract: Callable[[], None] = lambda: None
    on_progress: Callable[[str, int, int], None] = lambda stage, done, total: None
    on_end: Callable[["Job"], None] = lambda job: None
    result: Values | None = None
    error: str | None = None
    ended: bool = False

    def start(self) -> "Job":
        worker().submit(self)
        return self

    def cancel(self) -> None:
        worker().cancel(self)

    def finish(self) -> Values:
        """Start the job and wait for it, as a script would."""
        self.start()
        while not self.ended:
            slicer.app.processEvents()
            time.sleep(0.005)
        if self.result is None:
            raise InputError(for_panel(self.error)) if self.error else Cancelled
        return self.result


class Worker:
    """Runs jobs in turn. Cancelling one ends the process, and the next job starts another."""

    def __init__(self) -> None:
        self._waiting: deque[Job] = deque()
        self._job: Job | None = None
        self._leftovers: list[tuple[str, str]] = []
        self._unread = b""
        self._stopping = False
        self.pid: int | None = None  # of Python itself, which the launcher starts
        self._process = qt.QProcess()
        self._process.connect("readyReadStandardOutput()", self._read)
        self._process.connect("stateChanged(QProcess::ProcessState)", self._on_state)
        self._deadline = qt.QTimer()
        self._deadline.setSingleShot(True)
        self._deadline.connect("timeout()", self._kill)
        slicer.app.connect("aboutToQuit()", self.shut_down)

    def submit(self, job: Job) -> None:
        self._waiting.append(job)
        self._next()

    def cancel(self, job: Job) -> None:
        if job in self._waiting:
            self._waiting.remove(job)
            self._conclude(job)
        elif job is self._job:
            self._stop()

    def shut_down(self) -> None:
        self._waiting.clear()
        if self._job:
            self._job.on_end = lambda job: None  # Its panel may be gone.
        if self._is_running():
            self._stop()
            if not self._process.waitForFinished(_PATIENCE_MS):
                self._kill()
            self._on_exit()

    def _is_running(self) -> bool:
        return self._process.state() != qt.QProcess.NotRunning

    def _next(self) -> None:
        if self._job or self._stopping or not self._waiting:
            return
        job = self._job = self._waiting.popleft()
        try:
            folder = Path(tempfile.mkdtemp(prefix="BrainPatterns-"))
            self._leftovers = [(str(folder.parent), folder.name)]
            request = {"task": job.task, "arguments": job.arguments, "run": job.run, "folder": folder}
            line = encode(request, folder)
        except OSError as error:
            job.error = _("Cannot write a temporary file: {cause}").format(cause=error)
            self._end_job()
            return
        if not self._is_running():
            self._launch()
        self._process.write(qt.QByteArray(line))

    def _launch(self) -> None:
        environment = qt.QProcessEnvironment.systemEnvironment()
        paths = [str(Path(brainpatterns.__file__).parents[1]), environment.value("PYTHONPATH")]
        environment.insert("PYTHONPATH", os.pathsep.join(filter(None, paths)))
        environment.insert("PYTHONUTF8", "1")
        # The engine runs its own threads, and OpenBLAS's idle ones would spin on cores that Slicer needs.
        environment.insert("OPENBLAS_NUM_THREADS", "1")
        self._process.setProcessEnvironment(environment)
        python = shutil.which("PythonSlicer") or sys.executable
        self._process.start(python, ["-P", "-m", "brainpatterns.worker"])

    def _read(self) -> None:
        *lines, self._unread = (self._unread + self._process.readAllStandardOutput().data()).split(b"\n")
        for line in lines:
            if line.startswith((b'{"pid"', b'{"leftover"')) or (line.startswith(b"{") and not self._stopping):
                self._receive(decode(line))

    def _receive(self, message: Values) -> None:
        job = self._job
        if "pid" in message:
            self.pid = message["pid"]
        elif "leftover" in message:
            self._leftovers.append(message["leftover"])
        elif job and "progress" in message:
            job.on_progress(*message["progress"])
        elif job:
            job.result, job.error = message.get("result"), message.get("error")
            if "trace" in message:
                logging.error(message["trace"])
            self._end_job()

    def _stop(self) -> None:
        if not self._stopping:
            self._stopping = True
            self._process.closeWriteChannel()
            self._deadline.start(_PATIENCE_MS)

    def _kill(self) -> None:
        if self.pid:
            end_group(self.pid)
        self._process.kill()

    def _on_state(self, state: int) -> None:
        if state == qt.QProcess.NotRunning:
            qt.QTimer.singleShot(0, self._on_exit)  # QProcess cannot be started again from its own signal.

    def _on_exit(self) -> None:
        if self._is_running():
            return
        self._deadline.stop()
        if self._job and self.pid:
            end_group(self.pid)  # If it crashed, its own workers are still there.
        if self._job and not self._stopping:
            logging.error(self._process.readAllStandardError().data().decode(errors="replace"))
            self._job.error = _(
                "The background process ended unexpectedly, perhaps for lack of memory. "
                "Try fewer cores, under Advanced. Slicer's error log has its last output."
            )
        self._stopping, self._unread, self.pid = False, b"", None
        self._end_job()

    def _end_job(self) -> None:
        job, self._job = self._job, None
        # A job that ran to its end has cleared up after itself, except for the folder of its messages.
        remove_leftovers(self._leftovers[:1] if job and job.result is not None else self._leftovers)
        self._leftovers = []
        if job:
            self._conclude(job)
        self._next()

    def _conclude(self, job: Job) -> None:
        try:
            if job.result is not None:
                job.apply(job.result)
        except Exception as error:
            if not isinstance(error, InputError):
                logging.exception("The result of %s could not be shown.", job.task)
            job.result, job.error = None, str(error)
        if job.error:
            job.retract()
        job.ended = True
        job.on_end(job)


@cache
def worker() -> Worker:
    return Worker()
