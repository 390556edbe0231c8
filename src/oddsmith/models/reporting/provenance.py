"""How a fit was made: the methods in words, the call, and the versions."""

from __future__ import annotations

import os
import platform
from collections.abc import Iterator
from importlib.metadata import version
from typing import TYPE_CHECKING

from oddsmith.data import Source
from oddsmith.design.recipe import Recipe
from oddsmith.design.rows import Tally
from oddsmith.errors import listing
from oddsmith.families import Binomial, Family, Link
from oddsmith.families.registry import is_built_in
from oddsmith.formula.parser import parse_sides
from oddsmith.version import __version__

if TYPE_CHECKING:
    from oddsmith.models.core import FitCore

_LIBRARIES = ("NumPy", "SciPy", "Numba", "Polars", "Matplotlib")
_ROLES = {
    "weights": "Rows had prior weights",
    "frequency": "Each row was counted by its frequency",
    "offset": "The linear predictor had an offset",
    "exposure": "The logarithm of the exposure was an offset",
}


def versions() -> str:
    """The software that wrote the report."""
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    return f"Oddsmith {__version__}, Python {platform.python_version()}, {libraries}."


def how_fitted(fit: FitCore) -> Iterator[str]:
    """Sentences on the model and its estimation."""
    record, family = fit.record, fit.family
    method = "maximum quasi-likelihood" if family.name.startswith("quasi") else "maximum likelihood"
    method = "Firth's mean bias reduction" if record.method == "firth" else method
    yield (
        f"A generalized linear model of the {family.name.replace('_', ' ')} family with the "
        f"{fit.link.name} link was fitted by {method}."
    )
    yield from how_read(record.recipe, record.tally)
    if family.estimates_dispersion:
        yield "The dispersion was estimated from Pearson's statistic."
    if fit.theta is not None:
        how = (
            "was estimated, and then held at that value" if family.extra_parameters else "was given"
        )
        yield f"The negative binomial's θ {how}."
    yield f"Standard errors are {record.robust or 'from the expected information'}."


def how_read(recipe: Recipe, tally: Tally) -> Iterator[str]:
    """Sentences on the rows and what they count for."""
    if tally.incomplete:
        yield f"Rows with a missing value ({tally.incomplete:,} of {tally.given:,}) were left out."
    for role, expression in recipe.arguments.items():
        if role in _ROLES:
            yield _ROLES[role] + (f" ({expression})." if expression else ".")
    if recipe.offsets:
        yield f"The formula's offset was {' + '.join(recipe.offsets)}."


def glm_keywords(fit: FitCore) -> dict[str, str]:
    """The arguments of `om.glm` that are not about the data, as Python."""
    record, family = fit.record, fit.family
    keywords = {"family": _spelled(family), "link": _spelled(fit.link)}
    if fixed := [v for k, v in family.settings().items() if k == "power"] or (
        [fit.theta] if fit.theta is not None and not family.extra_parameters else []
    ):
        keywords["family"] = f"om.{type(family).__name__}({float(fixed[0])!r})"
    event = record.outcome.removeprefix(f"{parse_sides(fit.formula)[0].label} = ")
    if isinstance(family, Binomial) and event not in (record.outcome, "1"):
        keywords["event"] = repr(event)
    if record.method != "ml":
        keywords["method"] = repr(record.method)
    if robust := record.robust:
        keywords["cov"] = repr(robust.kind)
        keywords |= {"cluster": repr(robust.cluster)} if robust.n_clusters else {}
    return keywords


def _spelled(part: Family | Link) -> str:
    return repr(part.name) if is_built_in(part) else f"{type(part).__name__}()"


def call(
    function: str,
    formula: str,
    keywords: dict[str, str],
    recipe: Recipe,
    tally: Tally,
    source: Source | None,
    last_line: str,
) -> str:
    """Python that fits the model again. It names a file, but not the folder that held it."""
    lines = ["import oddsmith as om", ""]
    if path := getattr(source, "path", None):
        options = vars(opened).items() if (opened := getattr(source, "options", None)) else ()
        given = "".join(f", {name}={value!r}" for name, value in options if value not in (None, ()))
        lines.append(f"data = om.read({os.path.basename(path)!r}{given})")
    else:
        lines.append(f"# data: the {tally.given:,} rows that the model was given")
    if elsewhere := [name for name in tally.missing if not any(name in t for t in _read(recipe))]:
        lines.append(f"# First drop the rows that lack {listing(map(repr, elsewhere))}.")
    for role, expression in recipe.arguments.items():
        keywords = keywords | {role: role if expression is None else repr(expression)}
        lines += [f"# {role}: the array that the model was given"] * (expression is None)
    arguments = [repr(formula), "data", *(f"{name}={value}" for name, value in keywords.items())]
    lines += [f"fit = om.{function}(", *(f"    {argument}," for argument in arguments), ")"]
    return "\n".join([*lines, last_line])


def _read(recipe: Recipe) -> list[str]:
    """What a value can be missing from."""
    return [*recipe.memory.kinds, *recipe.arguments, *(p.label for p in recipe.schema.predictors)]
