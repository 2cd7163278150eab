"""The entry point."""

import importlib
import sys
from collections.abc import Sequence

from brainpatterns.cli.parser import make_parser
from brainpatterns.errors import InputError
from brainpatterns.options import for_command_line


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 1 if any input could not be used, even when the rest finished."""
    options = make_parser().parse_args(arguments)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # Not every console can show every ID.
    module, name = options.handler
    try:
        log = getattr(importlib.import_module(f"brainpatterns.cli.{module}"), name)(options)
    except InputError as error:
        print(f"brainpatterns: {for_command_line(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("brainpatterns: stopped. Run it again to resume.", file=sys.stderr)
        return 130
    for note in log.notes:
        print(for_command_line(note))
    for id_, message in log.failures.items():
        print(f"brainpatterns: {id_} was not used. {for_command_line(message)}", file=sys.stderr)
    return int(bool(log.failures))
