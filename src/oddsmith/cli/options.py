"""The groups of options that several commands share."""

import csv
import os
from dataclasses import replace
from inspect import signature
from typing import Annotated, Any

import typer

from oddsmith.cli.application import CLEANUP
from oddsmith.data import Source
from oddsmith.errors import DataError, OddsmithError, require_extra
from oddsmith.execution import MemoryBudget
from oddsmith.families import FAMILIES, LINKS, NegativeBinomial, Tweedie
from oddsmith.families.registry import family_name
from oddsmith.models.categories.families import CATEGORY_FAMILIES, Categories, Multinomial, Ordinal
from oddsmith.models.glm.fitting import glm

_SAVED_MODELS = (
    "A saved model is used as in 'oddsmith predict MODEL DATA' and 'oddsmith effects DATA MODEL'."
)


def _not_a_file(formula: str) -> str:
    if "~" not in formula and os.path.isfile(formula):
        raise OddsmithError(
            f"{formula!r} is a file, where a formula such as 'y ~ x' should be. Give the data "
            f"first, then the formula. {_SAVED_MODELS * formula.endswith('.json')}".strip()
        )
    return formula


FormulaArgument = Annotated[
    str,
    typer.Argument(callback=_not_a_file, help="The model, in quotes, as in 'died ~ age * sex'."),
]
_FAMILY_OPTIONS: dict[str, Any] = {
    "power": Tweedie,
    "theta": NegativeBinomial,
    "reference": Multinomial,
    "order": Ordinal,
}


def option(metavar: str, description: str, *names: str) -> Any:
    """An option, with the word that stands for its value in the help."""
    return typer.Option(*names, metavar=metavar, help=description)


SchedulerOption = Annotated[str | None, option("ADDRESS", "Work on this Dask cluster.")]


def data_file(
    data: Annotated[
        str,
        typer.Argument(help="Text, Excel, Parquet, Stata, SPSS or SAS; a pattern; or -."),
    ],
    sheet: Annotated[str | None, option("NAME", "The sheet of a workbook.")] = None,
    delimiter: Annotated[str | None, option("CHAR", "The character between cells.")] = None,
    decimal: Annotated[str | None, option("CHAR", "The decimal mark, . or ,")] = None,
    encoding: Annotated[str | None, option("NAME", "The file's text encoding.")] = None,
    missing: Annotated[list[str] | None, option("VALUE", "Also missing; repeatable.")] = None,
    text: Annotated[list[str] | None, option("COLUMN", "Keep as labels; repeatable.")] = None,
    dates: Annotated[str | None, option("dmy|mdy|ymd", "The order in dates.")] = None,
    case: Annotated[str | None, option("merge|keep", "Levels that differ in case.")] = None,
    skip: Annotated[int | None, option("N", "Lines above the header.")] = None,
    skip_footer: Annotated[int | None, option("N", "Rows to drop from the end.")] = None,
    ragged: Annotated[str | None, option("pad|drop", "Rows of another length.")] = None,
    duplicates: Annotated[str | None, option("rename", "Repeated column names.")] = None,
    header: Annotated[
        bool | None, typer.Option("--header/--no-header", help="Whether a row names the columns.")
    ] = None,
    label_rows: Annotated[int | None, option("N", "Rows of labels below the header.")] = None,
    drop_rows: Annotated[list[str] | None, option("LABEL", "Leave out; repeatable.")] = None,
    totals: Annotated[str | None, option("keep", "Rows that look like totals.")] = None,
    codes: Annotated[list[str] | None, option("COLUMN", "No value labels; repeatable.")] = None,
    memory: Annotated[str | None, option("SIZE", "Stream data beyond this, as in 2GB.")] = None,
    scheduler: SchedulerOption = None,
) -> Source:
    """The data, opened with `om.read`."""
    options = {name: value for name, value in locals().items() if name not in ("data", "scheduler")}
    from oddsmith.data.files import read

    if " ~" in data and not os.path.exists(data):
        raise OddsmithError(f"There is no file {data!r}. Give the data first, then the formula.")
    if scheduler is not None:
        options["memory"] = replace(MemoryBudget.of(memory), always_divides=True)
    try:
        file = read(data, **options)
    except DataError:
        if data.endswith(".json") and os.path.isfile(data):
            raise DataError(f"{data!r} is not a table of data. {_SAVED_MODELS}") from None
        raise
    connect(scheduler)
    return file


def connect(scheduler: str | None) -> None:
    """Make a Dask cluster the place for this command's work."""
    if scheduler is None:
        return
    client_class = require_extra("distributed", "--scheduler", "dask[distributed]").Client
    try:
        client = client_class(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise OddsmithError(
            f"Cannot reach a Dask scheduler at {scheduler!r}: {error}. Give an address such as "
            "tcp://127.0.0.1:8786."
        ) from None
    CLEANUP.callback(client.close)


def model_settings(
    family: Annotated[
        str | None, option("NAME", ", ".join([*FAMILIES, *CATEGORY_FAMILIES]) + ".")
    ] = None,
    link: Annotated[str | None, option("NAME", ", ".join(LINKS) + ".")] = None,
    power: Annotated[float | None, option("P", "The Tweedie variance power.")] = None,
    theta: Annotated[float | None, option("T", "Fix the negative binomial's theta.")] = None,
    event: Annotated[str | None, option("VALUE", "The response's value to model.")] = None,
    reference: Annotated[str | None, option("VALUE", "A multinomial's baseline.")] = None,
    order: Annotated[str | None, option("A,B,C", "An ordinal's categories, low to high.")] = None,
    trials: Annotated[str | None, option("COLUMN", "Trials, for a count of successes.")] = None,
    weights: Annotated[str | None, option("COLUMN", "Prior weights.")] = None,
    frequency: Annotated[str | None, option("COLUMN", "Times each row is repeated.")] = None,
    offset: Annotated[str | None, option("COLUMN", "Added on the link scale.")] = None,
    exposure: Annotated[str | None, option("COLUMN", "Added as its logarithm.")] = None,
    prevalence: Annotated[
        float | None, option("SHARE", "Of cases, in a case-control sample's population.")
    ] = None,
    method: Annotated[str, option("ml|firth", "Maximum likelihood, or Firth's.")] = "ml",
    cov: Annotated[str | None, option("NAME", "The covariance: model, HC0 to HC3, or CR2.")] = None,
    cluster: Annotated[str | None, option("COLUMN", "Cluster the covariance by this.")] = None,
) -> dict[str, Any]:
    """The keyword arguments of `om.glm`, with a family's own options inside the family."""
    settings, name = dict(locals()), family_name(family)
    settings["reference"] = None if reference is None else (reference,)
    settings["order"] = None if order is None else tuple(map(str.strip, listed(order)))
    for key, kind in _FAMILY_OPTIONS.items():
        if (value := settings.pop(key)) is not None:
            if name != kind.name:
                raise OddsmithError(f"--{key} goes with --family {kind.name}.")
            settings["family"] = kind(value)
    return settings


def listed(values: str) -> list[str]:
    """Values with commas between them. One in double quotes may hold commas."""
    lines = csv.reader(values.splitlines(), skipinitialspace=True)
    return [value for line in lines for value in line]


def fit_any(formula: str, data: Source, settings: dict[str, Any]) -> Any:
    """The model of whatever kind `--family` names."""
    family = settings["family"]
    if (name := family_name(family)) not in CATEGORY_FAMILIES:
        return glm(formula, data, **settings)
    from oddsmith.models.categories import fitting

    function, usual = getattr(fitting, name), model_settings() | {"family": family, "link": "logit"}
    chosen = {key: value for key, value in settings.items() if value not in (None, usual[key])}
    if unused := [key for key in chosen if key not in signature(function).parameters]:
        raise OddsmithError(f"--{unused[0]} does not go with --family {name}.")
    if isinstance(family, Categories):
        chosen |= {"order": family.levels} if family.ranked else {"reference": family.levels[0]}
    return function(formula, data, **chosen)
