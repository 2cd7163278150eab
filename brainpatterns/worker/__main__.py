"""Serve requests from standard input until it closes, as it does on Cancel and when Slicer ends."""

import importlib
import os
import queue
import threading
import time
import traceback
from pathlib import Path
from typing import Any, BinaryIO

from brainpatterns.errors import Cancelled, InputError
from brainpatterns.worker.context import Context
from brainpatterns.worker.exchange import decode, encode
from brainpatterns.worker.stopping import GRACE_SECONDS, end_group, lead_own_group, remove_leftovers


class Server:
    def __init__(self, requests: BinaryIO, replies: BinaryIO) -> None:
        self._requests, self._replies = requests, replies
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._closed = threading.Event()
        self._leftovers: list[tuple[str, str]] = []

    def serve(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        self._send({"pid": os.getpid()}, Path())
        while line := self._lines.get():
            self._answer(decode(line))

    def _listen(self) -> None:
        for line in self._requests:
            self._lines.put(line)
        self._closed.set()
        self._lines.put(b"")
        time.sleep(GRACE_SECONDS)
        remove_leftovers(self._leftovers)  # Slicer cannot, if it has crashed.
        end_group(os.getpid())

    def _answer(self, request: dict[str, Any]) -> None:
        folder = Path(request["folder"])
        self._leftovers = [(str(folder.parent), folder.name)]

        def report(message: dict[str, Any]) -> None:
            if self._closed.is_set():
                raise Cancelled
            if "leftover" in message:
                self._leftovers.append(message["leftover"])
            self._send(message, folder)

        try:
            # Tasks are imported on need, because one of them installs what the others import.
            module, name = request["task"].split(".")
            task = getattr(importlib.import_module(f"{__package__}.{module}"), name)
            result = task(Context(folder, request["run"], report), **request["arguments"])
            report({"result": result})
        except (Cancelled, BrokenPipeError):
            remove_leftovers(self._leftovers)
        except InputError as error:
            self._send({"error": str(error)}, folder)
        except Exception as error:
            self._send({"error": f"{type(error).__name__}: {error}", "trace": traceback.format_exc()}, folder)

    def _send(self, message: dict[str, Any], folder: Path) -> None:
        self._replies.write(encode(message, folder))
        self._replies.flush()


def main() -> None:
    lead_own_group()
    # Private copies of the pipes: libraries may print, and child processes inherit the standard ones.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    Server(requests, replies).serve()


if __name__ == "__main__":
    main()
