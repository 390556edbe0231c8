"""The outcomes of a case-control sample, as they would be in its population."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.design.blocks import Blocks
from oddsmith.design.case_control import CaseControl
from oddsmith.validation.calibration import Groups
from oddsmith.validation.outcomes import Outcomes


def as_sample(outcomes: Outcomes, prevalence: float) -> Outcomes:
    """New rows that were themselves sampled on the outcome, with predictions for such rows."""
    sample = CaseControl.of(Blocks([outcomes.rows]), prevalence)
    rows = sample.sampled(outcomes.rows)
    return replace(outcomes, rows=rows, eta=outcomes.eta + sample.offset, case_control=sample)


def in_population(outcomes: Outcomes) -> Outcomes:
    """The cases and the controls as separate rows, reweighted, with the population's risks."""
    if (sample := outcomes.case_control) is None:
        return outcomes
    y = outcomes.y
    cases, controls = np.flatnonzero(y > 0), np.flatnonzero(y < 1)
    taken = np.append(cases, controls)
    is_case = np.append(np.ones(len(cases)), np.zeros(len(controls)))
    weights = outcomes.weights[taken] * np.append(y[cases], 1 - y[controls])
    people = weights / np.broadcast_to(outcomes.trial_weights, y.shape)[taken]
    rows = outcomes.rows.take(taken)
    assert rows.offset is not None
    rows = replace(
        rows,
        y=is_case,
        weights=weights * sample.weights(is_case),
        offset=rows.offset - sample.offset,
        frequency=people,
        trials=None,
    )
    return replace(outcomes, rows=rows, eta=outcomes.eta[taken] - sample.offset, case_control=None)


def calibration_in_population(groups: Groups, columns: dict[str, Floats]) -> dict[str, Floats]:
    """A sample's calibration table, with the population's risks. The sizes stay the sample's."""
    outcomes = groups.outcomes
    if (sample := outcomes.case_control) is None:
        return columns
    weights = sample.weights(outcomes.y)
    predicted = groups.total(weights * sample.to_population(outcomes.mu)) / groups.total(weights)
    # Within a group, reweighting multiplies the odds by a constant, and so their limits too.
    shares = {k: sample.to_population(columns[k]) for k in ("observed", "conf_low", "conf_high")}
    return columns | shares | {"predicted": predicted}
