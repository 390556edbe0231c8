"""The `oddsmith` command. Each subcommand is a thin call of the library."""

import sys
import warnings

from oddsmith.cli import (
    checking,
    classroom,
    effects,
    fitting,
    inference,
    misspec,
    pictures,
    predicting,
    tables,
)
from oddsmith.cli.application import app, name_options
from oddsmith.errors import OddsmithError
from oddsmith.present.text import plain

__all__ = [
    "app",
    "checking",
    "classroom",
    "effects",
    "fitting",
    "inference",
    "main",
    "misspec",
    "pictures",
    "predicting",
    "tables",
]


def main() -> None:
    """Run the command line. A user's mistake gives a short message and exit status 1."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _tell("Note", message)
        try:
            app(prog_name="oddsmith")
        except OddsmithError as error:
            _tell("Error", error)
            sys.exit(1)


def _tell(kind: str, message: object) -> None:
    print(f"{kind}:", "\n".join(map(plain, str(message).split("\n"))), file=sys.stderr)
    name_options([message])
