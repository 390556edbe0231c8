"""The kinds of plot, and the choice of one."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from oddsmith.effects.entry import effects
from oddsmith.errors import OddsmithError, choose, suggest
from oddsmith.execution.threads import computing
from oddsmith.models.categories.families import Categories
from oddsmith.plots import curve, estimates, residuals, validation
from oddsmith.plots.curve_layout import MOST_LEVELS
from oddsmith.results.plot import Plot
from oddsmith.summary.comparisons import readings, variables_of

if TYPE_CHECKING:
    from oddsmith.core.model import FittedModel

KINDS: dict[str, Callable[..., Plot]] = {
    "curve": curve.curve,
    "forest": estimates.forest,
    "effects": estimates.effects,
    "residuals": residuals.residuals,
    "quantile": residuals.quantile,
    "binned": validation.binned,
    "influence": residuals.influence,
    "roc": validation.roc,
    "calibration": validation.calibration,
    "profile": estimates.profile,
}
_FOR_CATEGORIES = ("curve", "forest", "effects", "profile")


@computing()
def make_plot(fit: FittedModel, kind: str | None, options: Mapping[str, Any]) -> Plot:
    """The plot of this kind, or of the one that suits the model and the options."""
    if kind is None:
        preferred = [_usual_kind(fit), "curve", "forest"]
        kind = next((k for k in preferred if set(options) <= set(_options(k))), preferred[0])
    kind = "quantile" if kind == "qq" else kind
    make, known = choose("kind of plot", kind, KINDS), _options(kind)
    if isinstance(fit.family, Categories) and kind not in _FOR_CATEGORIES:
        raise OddsmithError(
            f"The {fit.family.name} family has only these plots: {', '.join(_FOR_CATEGORIES)}."
        )
    for name in options:
        if name not in known:
            hint = suggest(name, known, "options")
            raise OddsmithError(f"The {kind} plot has no option {name!r}. {hint}".strip())
    return make(fit, **options)


def _options(kind: str) -> list[str]:
    taker = effects if kind == "effects" else KINDS[kind]
    return list(inspect.signature(taker).parameters)[1:]


def _usual_kind(fit: FittedModel) -> str:
    spec = fit.record.spec
    if not fit.names:
        return "calibration"
    if not variables_of(spec):
        return "profile"
    is_many_levels = max(len(p.levels) for p in spec.schema.predictors) > MOST_LEVELS
    is_large = len(variables_of(spec)) > 2 or is_many_levels
    return "forest" if is_large and any(r.comparisons for r in readings(fit.record)) else "curve"
