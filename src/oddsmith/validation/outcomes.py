"""Predictions beside what was observed, on the fitted rows or on new ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.data import Source
from oddsmith.design.blocks import Block, Blocks
from oddsmith.design.case_control import CaseControl
from oddsmith.design.encoding import EncodedDesign
from oddsmith.design.exposure import Exposure, scales_mean
from oddsmith.design.matrix import Design
from oddsmith.design.outcome import OutcomeDescription
from oddsmith.design.rereading import fitted_rows, read_population
from oddsmith.design.response import require
from oddsmith.design.spec import DesignSpec, read_new_rows
from oddsmith.design.training import TrainingData
from oddsmith.diagnostics.fitted_rows import NotApplicableError, direction_of, is_whole
from oddsmith.errors import DataError
from oddsmith.families import Binomial, Family, Link
from oddsmith.families.domain import domain_of
from oddsmith.prediction.linear_predictor import mean_of, on_fitted_rows, on_new_rows
from oddsmith.solve.solution import Estimates, Solution
from oddsmith.validation.new_responses import read_responses


@dataclass(frozen=True)
class Outcomes:
    """`rows` has the responses, weights and offsets, and a design with no columns."""

    family: Family
    link: Link
    rows: Block
    eta: Floats
    # Rows of new data that lack a value, or for which the fit determines no prediction.
    left_out: int = 0
    # For rows that were sampled on the outcome. `eta` is then that of such rows.
    case_control: CaseControl | None = None
    # The part of the offset that is the logarithm of an exposure, if there is one.
    log_exposure: Floats | None = None

    @property
    def y(self) -> Floats:
        return self.rows.y

    @cached_property
    def weights(self) -> Floats:
        """Prior weight × trials × frequency."""
        return self.rows.weigh(np.ones(len(self.eta)))

    @property
    def has_rates(self) -> bool:
        """Whether each mean is an exposure times a rate. A probability is not."""
        return self.log_exposure is not None and scales_mean(self.family, self.link)

    @cached_property
    def exposure(self) -> Floats | float:
        """What turns a row's rate into its mean."""
        return (
            np.exp(self.log_exposure) if self.log_exposure is not None and self.has_rates else 1.0
        )

    @cached_property
    def trial_weights(self) -> Floats | float:
        """The weight of one binomial trial. As in R, whole prior weights count trials."""
        each = self.rows.weighted_responses().each_weight
        if is_whole(each) and each.min() > 0.5:
            return 1.0
        return each if self.rows.trials is None else each / self.rows.trials

    @cached_property
    def mu(self) -> Floats:
        return mean_of(self.eta, self.link, domain_of(self.family, self.link))

    @cached_property
    def deviance(self) -> float:
        y, mu, (low, high) = self.y, self.mu, domain_of(self.family, self.link).ends
        deviances = self.family.at(self.link, y, self.eta).deviance()
        if (at_end := (self.eta <= low) | (self.eta >= high)).any():
            exact, limit = y[at_end] == mu[at_end], self.family.deviance(y[at_end], mu[at_end])
            deviances[at_end] = np.where(exact, 0.0, np.where(np.isnan(limit), np.inf, limit))
        return self.rows.total(deviances)

    @cached_property
    def ranking(self) -> tuple[Integers, Integers]:
        """The rows by rising mean or rate, and where in that order each run of ties starts."""
        finite = self.eta[np.isfinite(self.eta)]
        shift = self.log_exposure if self.log_exposure is not None and self.has_rates else 0.0
        eta = self.eta - shift
        order = np.argsort(direction_of(self.link, finite) * eta)
        # Equal rows can differ in the last digits of η, and must still be tied.
        eta = eta[order]
        typical = np.abs(finite).sum() / max(len(finite), 1) + np.abs(shift).max()
        rounding = 1e-13 * (typical + np.abs(np.nan_to_num(eta[1:], posinf=0, neginf=0)))
        return order, np.flatnonzero(np.append(True, np.abs(np.diff(eta)) > rounding))

    def by_rank(self, values: Floats) -> Floats:
        """The weighted sum for each distinct prediction, in rising order."""
        order, starts = self.ranking
        return np.add.reduceat(self.rows.weigh(values)[order], starts)

    def require_binomial(self, what: str) -> None:
        if not isinstance(self.family, Binomial):
            raise NotApplicableError(
                f"{what} is for the binomial and quasibinomial families, not {self.family.name}. "
                "Use performance or calibration."
            )


def encoded_with(rows: Block, columns: Floats) -> EncodedDesign:
    """The same responses with other columns, to fit a small model to."""
    size = len(columns)
    block = rows.with_columns(columns)
    reach = np.abs(columns).max(axis=1, initial=0)
    return EncodedDesign(Blocks([block]), np.eye(size), np.zeros(size), reach, 0, None)


def fitted_outcomes(encoded: EncodedDesign, solution: Solution) -> Outcomes:
    """The rows that the model was fitted to."""
    problem = solution.problem
    eta = on_fitted_rows(solution.estimates, encoded, problem.domain, solution.separated, None).eta
    bare = encoded.blocks.map(lambda b: b.with_columns(np.zeros((0, len(b)))))
    return Outcomes(problem.family, problem.link, bare.merged(), eta)


@dataclass(frozen=True)
class Model:
    """What it takes to score new data. A saved model has it all."""

    formula: str
    outcome: OutcomeDescription
    family: Family
    link: Link
    spec: DesignSpec
    estimates: Estimates


def new_outcomes(model: Model, source: Source, given: Mapping[str, object]) -> Outcomes:
    """The rows of new data that have a response and a prediction."""
    new = read_new_rows(model.spec, source, given)
    eta, offset = np.full((2, len(source)), np.nan)
    place = slice(None) if new.kept is None else new.kept
    if len(eta[place]):
        eta[place] = on_new_rows(model.estimates, model.spec.schema, new, None).eta
        offset[place] = 0.0 if new.offset is None else new.offset
    fields = read_responses(model.formula, model.outcome, model.family, model.spec, source, given)
    sizes = [fields[role] for role in ("weights", "trials", "frequency") if role in fields]
    weights = np.prod(sizes, axis=0) if sizes else np.ones(len(source))
    kept = (weights > 0) & ~np.isnan(eta) & ~np.isnan(fields["y"])
    rule = "With no exposure the response must be 0. Correct or remove the row."
    is_possible = ~kept | np.isfinite(offset) | (fields["y"] == 0)
    require(is_possible, fields["y"], model.outcome.name, source.where, rule)
    kept &= np.isfinite(offset)  # as in a fit, nothing seen in no exposure says nothing
    if not kept.any():
        raise DataError(
            f"None of the {len(source):,} new rows has a response, a prediction and some weight."
        )
    optional = {role: fields[role][kept] for role in ("frequency", "trials") if role in fields}
    none = np.zeros((0, kept.sum()))
    rows = Block(
        Design(none, none.astype(np.uint32), none, 0, 0),
        fields["y"][kept],
        weights[kept] if sizes else None,
        None if new.offset is None else offset[kept],
        **optional,
    )
    log_exposure = None
    if exposure := Exposure.of(model.spec, model.family, model.link):
        population = read_population(model.spec, source, given, np.flatnonzero(kept))
        log_exposure = exposure.logarithm(population)
    return Outcomes(
        model.family, model.link, rows, eta[kept], int((~kept).sum()), log_exposure=log_exposure
    )


def with_exposure(outcomes: Outcomes, training: TrainingData) -> Outcomes:
    """The fitted rows' outcomes, with their exposure told apart from any other offset."""
    exposure = Exposure.of(training.spec, outcomes.family, outcomes.link)
    if exposure is None or not exposure.has_other_offsets:
        return replace(outcomes, log_exposure=outcomes.rows.offset if exposure else None)
    # The blocks hold only the sum of the offsets, and may have collapsed rows that share it.
    population, places = (
        fitted_rows(training, {}),
        training.encoded.by_row(np.arange(len(outcomes.y))),
    )
    rows = replace(
        outcomes.rows.take(places), weights=population.weights, frequency=training.frequency
    )
    log_exposure = exposure.logarithm(population)
    return replace(outcomes, rows=rows, eta=outcomes.eta[places], log_exposure=log_exposure)
