"""The entry point."""

import importlib
import os
import sys
from argparse import Namespace
from collections.abc import Sequence

from brainpatterns.cli.parser import make_parser
from brainpatterns.errors import InputError
from brainpatterns.options import OPTIONS, for_command_line


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 1 if any input could not be used, even when the rest finished."""
    options = make_parser().parse_args(arguments)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # Not every console can show every ID.
    try:
        return _run(options)
    except InputError as error:
        _complain(str(error))
    except KeyboardInterrupt:
        _complain("stopped. Run it again to resume.")
        return 130
    except BrokenPipeError:
        # Whatever read the output, such as `head`, has ended. Python would flush it once more on leaving.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except MemoryError:
        _complain(
            "There is not enough memory. Close other programs, or use fewer scans or a larger computer."
        )
    except OSError as error:
        _complain(
            f"Cannot use {error.filename or 'a file'}: {error.strerror or error}. "
            "Check the name, the permissions and the drive."
        )
    return 1


def _run(options: Namespace) -> int:
    for name, value in vars(options).items():
        # As an unset shell variable gives. Left alone, it would be ignored or mean the current folder.
        if value == "" or (isinstance(value, list) and "" in value):
            subject = OPTIONS.get(name, "--out" if name == "out" else "An argument")
            raise InputError(f"{subject} is empty. Give it a value.")
    module, name = options.handler
    log = getattr(importlib.import_module(f"brainpatterns.cli.{module}"), name)(options)
    for note in log.notes:
        print(for_command_line(note))
    for id_, message in log.failures.items():
        _complain(f"{id_} was not used. {message}")
    sys.stdout.flush()
    return int(bool(log.failures))


def _complain(message: str) -> None:
    print(f"brainpatterns: {for_command_line(message)}", file=sys.stderr)
