"""The kinds of plot, and the choice of one."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from oddsmith.core.interpretation import interpret_terms, variables_of
from oddsmith.core.model import FittedModel
from oddsmith.effects.marginal_effects import effects
from oddsmith.errors import OddsmithError, choose, suggest
from oddsmith.execution.threads import computing
from oddsmith.plots import contrast, curve, forest, profile, residuals, tariff, validation
from oddsmith.plots.curve_layout import MOST_LEVELS
from oddsmith.results.plot import Plot

# A plot that a kind of model cannot have is refused by the analysis behind it.
KINDS: dict[str, Callable[..., Plot]] = {
    "curve": curve.curve,
    "forest": forest.forest,
    "contrast": contrast.contrast,
    "effects": forest.effects,
    "residuals": residuals.residuals,
    "quantile": residuals.quantile,
    "binned": validation.binned,
    "influence": residuals.influence,
    "roc": validation.roc,
    "calibration": validation.calibration,
    "decision": validation.decision,
    "lift": tariff.lift,
    "lorenz": tariff.lorenz,
    "actual_expected": tariff.actual_expected,
    "profile": profile.profile,
}
_OTHER_NAMES = {"qq": "quantile", "actual-expected": "actual_expected"}


@computing()
def make_plot(fit: FittedModel, kind: str | None, options: Mapping[str, Any]) -> Plot:
    """The plot of this kind, or of the one that suits the model and the options."""
    makers: dict[str, Callable[..., Plot]] = {k: partial(make, fit) for k, make in KINDS.items()}
    makers |= fit.description.plots()

    def options_of(kind: str) -> list[str]:
        # The plot of effects passes its options on.
        maker = partial(effects, fit) if kind == "effects" else makers[kind]
        return list(inspect.signature(maker).parameters)

    if kind is None:
        preferred = [_default_kind(fit), "curve", "forest"]
        kind = next((k for k in preferred if set(options) <= set(options_of(k))), preferred[0])
    kind = _OTHER_NAMES.get(kind, kind) if isinstance(kind, str) else kind
    make, known = choose("kind of plot", kind, makers), options_of(kind)
    for name in options:
        if name not in known:
            hint = suggest(name, known, "options")
            raise OddsmithError(f"The {kind} plot has no option {name!r}. {hint}".strip())
    plot, reword = make(**options), fit.record.display.in_text
    return replace(plot, title=reword(plot.title), notes=list(map(reword, plot.notes)))


def _default_kind(fit: FittedModel) -> str:
    spec = fit.record.spec
    if "baseline" in fit.unsupported:
        return "forest"
    if not fit.names:
        return "calibration"
    if not variables_of(spec):
        return "profile"
    if fit.unsupported.keys() & {"mean_errors", "covariance"}:
        return "forest"
    is_many_levels = max(len(p.levels) for p in spec.schema.predictors) > MOST_LEVELS
    is_large = len(variables_of(spec)) > 2 or is_many_levels
    compares = is_large and any(term.order for term in interpret_terms(fit.description))
    return "forest" if compares else "curve"
