"""How well predicted probabilities tell events from non-events."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.diagnostics.fitted_rows import NotApplicableError, is_whole
from oddsmith.validation.outcomes import Outcomes


class Measure(NamedTuple):
    """An estimate, with its interval if it has one."""

    name: str
    estimate: float
    conf_low: float = np.nan
    conf_high: float = np.nan


def _classes(outcomes: Outcomes, what: str) -> tuple[Floats, Floats]:
    """The events and the non-events at each distinct prediction."""
    outcomes.require_binomial(what)
    events, others = outcomes.by_rank(outcomes.y), outcomes.by_rank(1 - outcomes.y)
    if not (events.any() and others.any()):
        raise NotApplicableError(f"{what} needs both events and non-events; these data lack one.")
    return events, others


def roc(outcomes: Outcomes) -> dict[str, Floats]:
    """The curve, from calling nothing an event to calling everything one."""
    events, others = (np.append(0, c[::-1].cumsum()) for c in _classes(outcomes, "A ROC curve"))
    order, starts = outcomes.ranking
    return {
        "threshold": np.append(np.inf, np.minimum.reduceat(outcomes.mu[order], starts)[::-1]),
        "sensitivity": events / events[-1],
        "specificity": 1 - others / others[-1],
    }


def auc(outcomes: Outcomes, z: float) -> Measure:
    """The chance that an event outranks a non-event, with DeLong's interval."""
    events, others = _classes(outcomes, "The AUC")
    # For an event, the share of non-events that it outranks; and the reverse.
    below = (others.cumsum() - others / 2) / others.sum()
    above = 1 - (events.cumsum() - events / 2) / events.sum()
    area, variance = events.dot(below) / events.sum(), 0.0
    for counts, y, places in ((events, outcomes.y, below), (others, 1 - outcomes.y, above)):
        squared_weights = outcomes.by_rank(y * outcomes.trial_weights)
        pairs = counts.sum() ** 2 - squared_weights.sum()
        spread = squared_weights.dot(np.square(places - area))
        variance += spread / pairs if pairs > 1e-9 * squared_weights.sum() else np.nan
    low, high = np.clip(area + z * np.sqrt(variance) * np.array([-1, 1]), 0, 1)
    return Measure("auc", area, low, high)


def wilson(successes: Floats, size: Floats, z: float) -> tuple[Floats, Floats]:
    """Wilson's interval for a proportion."""
    centre = successes + z * z / 2
    reach = z * np.sqrt(np.maximum(successes * (1 - successes / size), 0) + z * z / 4)
    total = size + z * z
    return np.maximum((centre - reach) / total, 0), np.minimum((centre + reach) / total, 1)


def classification(outcomes: Outcomes, thresholds: Floats) -> dict[str, Floats]:
    """For each threshold, what comes of predicting an event at that probability or above."""
    outcomes.require_binomial("A classification table")
    order, starts = outcomes.ranking
    cuts = np.maximum.reduceat(outcomes.mu[order], starts).searchsorted(thresholds * (1 - 1e-12))
    events, others = (
        np.append(0, outcomes.by_rank(y).cumsum()) for y in (outcomes.y, 1 - outcomes.y)
    )
    if is_whole(both := np.array([events, others])) and np.all(outcomes.trial_weights == 1):
        events, others = both.round()
    missed, cleared = events[cuts], others[cuts]
    found, false_alarms = events[-1] - missed, others[-1] - cleared
    return {
        "threshold": thresholds,
        "true_positive": found,
        "false_positive": false_alarms,
        "false_negative": missed,
        "true_negative": cleared,
        "sensitivity": found / events[-1],
        "specificity": cleared / others[-1],
        "ppv": found / (found + false_alarms),
        "npv": cleared / (cleared + missed),
        "accuracy": (found + cleared) / (events[-1] + others[-1]),
    }
