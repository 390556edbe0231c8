"""The kinds of plot, and the choice of one."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from oddsmith.errors import OddsmithError, choose, suggest
from oddsmith.families.categories import Categories
from oddsmith.models.interpretation.interpreting import Interpretation
from oddsmith.models.pictures import curve, estimates, residuals, scores
from oddsmith.models.pictures.plan import MOST_LEVELS
from oddsmith.models.readings import readings, variables_of
from oddsmith.parallel import computing
from oddsmith.present.plots.picture import Picture

if TYPE_CHECKING:
    from oddsmith.models.pictures import AnyFit

KINDS: dict[str, Callable[..., Picture]] = {
    "curve": curve.curve,
    "forest": estimates.forest,
    "effects": estimates.effects,
    "residuals": residuals.residuals,
    "quantile": residuals.quantile,
    "binned": scores.binned,
    "influence": residuals.influence,
    "roc": scores.roc,
    "calibration": scores.calibration,
    "profile": estimates.profile,
}
_FOR_CATEGORIES = ("curve", "forest", "effects", "profile")


@computing()
def picture_of(fit: AnyFit, kind: str | None, options: Mapping[str, Any]) -> Picture:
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
    taker = Interpretation.effects if kind == "effects" else KINDS[kind]
    return list(inspect.signature(taker).parameters)[1:]


def _usual_kind(fit: AnyFit) -> str:
    recipe = fit.record.recipe
    if not fit.names:
        return "calibration"
    if not variables_of(recipe):
        return "profile"
    is_many_levels = max(len(p.levels) for p in recipe.schema.predictors) > MOST_LEVELS
    is_large = len(variables_of(recipe)) > 2 or is_many_levels
    return "forest" if is_large and any(r.comparisons for r in readings(fit.record)) else "curve"
