"""The application, and how its commands share options and print results."""

import inspect
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from enum import StrEnum
from functools import wraps
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from oddsmith.errors import options_in
from oddsmith.results import text
from oddsmith.results.table import Table
from oddsmith.version import __version__

# The order of an analysis, and then the other subjects.
_ORDER = """fit predict check anova test confint compare select effects odds-table plot report
    table explain online least-false simulate study""".split()  # noqa: SIM905


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return sorted(self.commands, key=_ORDER.index)


app = typer.Typer(
    cls=_Commands,
    context_settings={"help_option_names": ["--help", "-h"]},
    epilog="Each command has its own --help, with an example.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

# What is to be closed when the command ends.
CLEANUP = ExitStack()


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"oddsmith {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Logistic regression and generalized linear models.

    \b
    oddsmith fit examples/challenger.csv 'cbind(damage, 6 - damage) ~ temp'
    """


def command(**groups: Callable[..., Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Register a command with groups of shared options.

    Each keyword names a parameter of the command and a function. That function's parameters
    become options, and its result is passed to the command.
    """

    def register(function: Callable[..., None]) -> Callable[..., None]:
        members = {name: inspect.signature(group).parameters for name, group in groups.items()}

        @wraps(function)
        def run(**given: Any) -> None:
            with CLEANUP:
                made = {n: groups[n](**{key: given.pop(key) for key in members[n]}) for n in groups}
                function(**made, **given)

        own = inspect.signature(function).parameters
        flat = [p for name in own for p in members.get(name, {name: own[name]}).values()]
        # The help has a command's own options first, then the model's, and last the file's.
        shared = [*members.get("settings", ()), *members.get("data", ())]
        flat.sort(
            key=lambda p: (
                shared.index(p.name) if p.name in shared and p.default is not p.empty else -1
            )
        )
        flat = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flat]
        run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
        # Given no summary, the list of commands cuts this line short.
        return app.command(short_help=(function.__doc__ or "").partition("\n")[0])(run)

    return register


def as_option(keyword: str, value: object = None) -> str:
    """A keyword of the library as it is typed on the command line."""
    return f"--{keyword.replace('_', '-')}" + f" {shlex.quote(str(value))}" * (value is not None)


def name_options(messages: Iterable[object]) -> None:
    """Say how to type the keywords that the library's advice spells as in Python."""
    options = dict.fromkeys(
        as_option(*item) for message in messages for item in options_in(message).items()
    )
    if options:
        print("On the command line:", text.plain(", ".join(options)), file=sys.stderr)


class Format(StrEnum):
    """The forms that a result can be printed in."""

    text = "text"
    json = "json"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"
    html = "html"


FormatOption = Annotated[
    Format, typer.Option("--format", metavar="NAME", help=f"{', '.join(Format)}.")
]


def render(result: Any, form: Format) -> str:
    """A table or summary in a format, ending with a newline."""
    return str(getattr(result, f"to_{form}")()).removesuffix("\n") + "\n"


def emit(result: Any, form: Format) -> None:
    """Print a result. Formats meant for files are UTF-8, whatever the terminal is."""
    encoding = sys.stdout.encoding if form is Format.text else "utf-8"
    sys.stdout.flush()
    sys.stdout.buffer.write(render(result, form).encode(encoding, "backslashreplace"))
    sys.stdout.buffer.flush()
    if form is Format.text:
        name_options(getattr(result, "notes", ()))


def show(table: Table, form: Format) -> None:
    """Print a table, and its notes even if the format has no place for them."""
    emit(table, form)
    if form in (Format.csv, Format.json):
        tell_notes(table.notes)


def tell_notes(notes: Sequence[str]) -> None:
    """Put on standard error the notes that a format has no place for."""
    for note in notes:
        print("Note:", text.plain(note), file=sys.stderr)
    name_options(notes)
