"""How a fit was made: the methods in words, the call, and the versions."""

from __future__ import annotations

import os
import platform
from collections.abc import Iterator
from importlib.metadata import version
from typing import TYPE_CHECKING

from oddsmith.data import Source
from oddsmith.errors import listing
from oddsmith.families import Binomial, Family, Link, Tweedie
from oddsmith.families.registry import is_built_in
from oddsmith.models.categories.families import Categories, Ordinal
from oddsmith.summary.summary import family_words
from oddsmith.version import __version__

if TYPE_CHECKING:
    from oddsmith.core.model import FittedModel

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


def how_fitted(fit: FittedModel) -> Iterator[str]:
    """Sentences on the model and its estimation."""
    record, family, row_counts = fit.record, fit.family, fit.record.row_counts
    method = "maximum quasi-likelihood" if family.name.startswith("quasi") else "maximum likelihood"
    method = "Firth's mean bias reduction" if record.method == "firth" else method
    model = f"generalized linear model of the {family_words(family)} family"
    if isinstance(family, Tweedie):
        model += f", of variance power {family.settings()['power']:g},"
    if isinstance(family, Categories):
        model = "cumulative model" if family.ranked else "baseline-category model"
    yield f"A {model} with the {fit.link.name} link was fitted by {method}."
    if isinstance(family, Ordinal):
        yield "Each coefficient is for being above a threshold, and is the same for all of them."
    if row_counts.incomplete:
        yield f"Rows with a missing value ({row_counts.incomplete:,} of {row_counts.given:,}) were left out."
    for role, expression in record.spec.arguments.items():
        if role in _ROLES:
            yield _ROLES[role] + (f" ({expression})." if expression else ".")
    if record.spec.offsets:
        yield f"The formula's offset was {' + '.join(record.spec.offsets)}."
    if sample := record.spec.case_control:
        yield (
            "The rows were sampled on the outcome. The intercept, predictions and effects were "
            f"corrected to a prevalence of {sample.prevalence:.6g}, which was taken as known."
        )
    if family.estimates_dispersion:
        yield "The dispersion was estimated from Pearson's statistic."
    if fit.theta is not None:
        how = (
            "was estimated, and then held at that value" if family.extra_parameters else "was given"
        )
        yield f"The negative binomial's θ {how}."
    yield f"Standard errors are {record.robust or 'from the information matrix'}."


def call(fit: FittedModel, source: Source | None) -> str:
    """Python that fits the model again. It names a file, but not the folder that held it."""
    spec, row_counts, robust = fit.record.spec, fit.record.row_counts, fit.record.robust
    lines = ["import oddsmith as om", ""]
    path, options = getattr(source, "opened", None) or ("-", None)
    if path == "-":
        lines.append(f"# data: the {row_counts.given:,} rows that the model was given")
    else:
        given = "".join(f", {k}={v!r}" for k, v in vars(options).items() if v not in (None, ()))
        lines.append(f"data = om.read({os.path.basename(path)!r}{given})")
    # A model that was chosen from a larger one kept that one's rows.
    read = {*spec.state.kinds, *spec.arguments, *(p.label for p in spec.schema.predictors)}
    read |= {robust.cluster, *robust.cluster.split(":")} if robust else set()
    if elsewhere := [name for name in row_counts.missing if name not in read]:
        lines.append(f"# First drop the rows that lack {listing(map(repr, elsewhere))}.")
    keywords, columns = _model_keywords(fit), dict(spec.arguments)
    if robust:
        keywords["cov"] = repr(robust.kind)
    if robust and robust.n_clusters:
        is_array = robust.cluster == "cluster" and not (source and source.find("cluster"))
        columns["cluster"] = None if is_array else robust.cluster
    for role, expression in columns.items():
        keywords[role] = role if expression is None else repr(expression)
        lines += [f"# {role}: the array that the model was given"] * (expression is None)
    function = fit.family.name if isinstance(fit.family, Categories) else "glm"
    arguments = [repr(fit.formula), "data", *(f"{k}={v}" for k, v in keywords.items())]
    return "\n".join([*lines, f"fit = om.{function}(", *(f"    {a}," for a in arguments), ")"])


def _model_keywords(fit: FittedModel) -> dict[str, str]:
    record, family = fit.record, fit.family
    if isinstance(family, Ordinal):
        return {"link": _spelled(fit.link), "order": repr(list(family.levels))}
    if isinstance(family, Categories):
        return {"reference": repr(family.levels[0])}
    keywords = {"family": _spelled(family), "link": _spelled(fit.link)}
    if isinstance(family, Tweedie):
        keywords["family"] = f"om.Tweedie({family.settings()['power']!r})"
    if fit.theta is not None and not family.extra_parameters:
        keywords["family"] = f"om.NegativeBinomial({fit.theta!r})"
    event = record.outcome.event
    if isinstance(family, Binomial) and event not in (None, "1"):
        keywords["event"] = repr(event)
    if sample := record.spec.case_control:
        keywords["prevalence"] = repr(sample.prevalence)
    return keywords | ({} if record.method == "ml" else {"method": repr(record.method)})


def _spelled(part: Family | Link) -> str:
    return repr(part.name) if is_built_in(part) else f"{type(part).__name__}()"


def folders(source: Source | None) -> set[str]:
    """The folders of the data's files, in each spelling that a message may have."""
    paths = [*getattr(source, "paths", ()), *(getattr(source, "opened", None) or ())[:1]]
    paths += [os.path.expanduser(path) for path in paths]
    return {path.removesuffix(os.path.basename(path)) for path in paths} - {""}
