"""Ending the worker when it does not stop by itself, and clearing up after it."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

# How long the engine gets to notice that it was cancelled.
GRACE_SECONDS = 0.8


def lead_own_group() -> None:
    if sys.platform != "win32":
        os.setpgid(0, 0)


def end_group(leader: int) -> None:
    """End the worker and every process that it started."""
    if sys.platform == "win32":
        command = ["taskkill", "/F", "/T", "/PID", str(leader)]
        subprocess.run(command, capture_output=True, check=False, creationflags=subprocess.CREATE_NO_WINDOW)
    else:
        with suppress(ProcessLookupError, PermissionError):
            # Not SIGKILL: joblib's tracker outlives this signal just long enough to free its semaphores.
            os.killpg(leader, signal.SIGTERM)


def remove_leftovers(patterns: Iterable[tuple[str, str]]) -> None:
    """Delete whatever matches these pairs of a folder and a pattern in it."""
    for folder, pattern in patterns:
        for path in Path(folder).glob(pattern):
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                with suppress(OSError):
                    path.unlink()
