"""Predictions beside what was observed, on the fitted rows or on new ones."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oddsmith.arrays import Floats, Integers, is_whole
from oddsmith.core.model import FittedModel
from oddsmith.core.predictor import mean_of
from oddsmith.data import Source
from oddsmith.design.case_control import CaseControl
from oddsmith.design.encoded.blocks import Block
from oddsmith.design.exposure import scales_mean
from oddsmith.families import Family, Link
from oddsmith.families.domain import domain_of
from oddsmith.validation.units import Units, split_trials


@dataclass(frozen=True)
class Outcomes:
    """`rows` has the responses, weights and offsets, and a design with no columns."""

    fit: FittedModel
    rows: Block
    # The link of each predicted mean.
    eta: Floats
    # The part of the offset that is the logarithm of an exposure, if there is one.
    log_exposure: Floats | None
    # What a sandwich variance is summed over, or None if the family's own variance holds.
    units: Units | None
    is_new: bool
    # For rows that were sampled on the outcome. `eta` is then that of such rows.
    case_control: CaseControl | None
    # What a reader must know of how new data were read.
    remarks: tuple[str, ...] = ()
    # The data, and each row's position in them. None where identical rows are collapsed.
    origin: tuple[Source, Integers] | None = None
    # What ranks the rows in place of their predictions: a log ratio, or the number of a group.
    score: Floats | None = None

    @property
    def label(self) -> str:
        return "new data" if self.is_new else "the fitted data"

    @property
    def notes(self) -> list[str]:
        remarks = [*self.fit.predictor.notes, *self.remarks]
        if self.fit.covariance.survey:
            return [*remarks, "The rows count by their sampling weights, in any totals too."]
        if not (sample := self.case_control):
            return remarks
        note = f"The rows are a case-control sample, at a prevalence of {sample.prevalence:.6g}."
        return [*remarks, note]

    @property
    def variance_note(self) -> str:
        """Words to follow a description of the intervals."""
        clusters = self.units and self.units.clusters
        if clusters and clusters.survey:
            return ", with a design-based variance"
        clustered = f", clustered by {clusters.name}" if clusters else ""
        return f", with a robust variance{clustered}" if self.units else ""

    @property
    def is_out_of_sample(self) -> bool:
        """Whether no coefficient was fitted to these rows."""
        return self.is_new or not self.fit.names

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
        return self.log_exposure is not None and scales_mean(self.fit.family, self.fit.link)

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
        if is_whole(each) and each.min() > 0.5 and not self.fit.covariance.survey:
            return 1.0
        return each if self.rows.trials is None else each / self.rows.trials

    @cached_property
    def mu(self) -> Floats:
        return mean_of(self.eta, self.fit.link, domain_of(self.fit.family, self.fit.link))

    @cached_property
    def deviance(self) -> float:
        return self.rows.total(unit_deviances(self.fit.family, self.fit.link, self.y, self.eta))

    @cached_property
    def population_weights(self) -> Floats:
        """What each row's weight is multiplied by in the population, which is 1 for most data."""
        sample = self.case_control
        return sample.weights(self.y) if sample else np.ones(len(self.eta))

    @cached_property
    def population_mu(self) -> Floats:
        """The predictions, without any effect of sampling on the outcome."""
        return self.case_control.to_population(self.mu) if self.case_control else self.mu

    @cached_property
    def ranking(self) -> tuple[Integers, Integers]:
        """The rows by rising mean or rate, and where in that order each run of ties starts."""
        if self.score is not None:
            order = np.argsort(self.score)
            return order, np.flatnonzero(np.append(True, np.diff(self.score[order]) > 1e-11))
        finite = self.eta[np.isfinite(self.eta)]
        shift = self.log_exposure if self.log_exposure is not None and self.has_rates else 0.0
        eta = self.eta - shift
        order = np.argsort(self.fit.link.direction(finite) * eta)
        # Equal rows can differ in the last digits of η, and must still be tied.
        eta = eta[order]
        typical = np.abs(finite).sum() / max(len(finite), 1) + np.abs(shift).max()
        rounding = 1e-13 * (typical + np.abs(np.nan_to_num(eta[1:], posinf=0, neginf=0)))
        return order, np.flatnonzero(np.append(True, np.abs(np.diff(eta)) > rounding))

    def by_rank(self, values: Floats) -> Floats:
        """The weighted sum for each distinct prediction, in rising order."""
        order, starts = self.ranking
        return np.add.reduceat(self.rows.weigh(values)[order], starts)

    @cached_property
    def ranks(self) -> Integers:
        """Each row's place among the distinct predictions."""
        (order, starts), ranks = self.ranking, np.empty(len(self.eta), np.intp)
        ranks[order] = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(order)))
        return ranks

    @cached_property
    def population(self) -> Outcomes:
        """These outcomes, or a case-control sample's reweighted, with the population's risks."""
        if (sample := self.case_control) is None:
            return self
        taken, is_case, share = split_trials(self.y)
        rows, weights = self.rows.take(taken), self.weights[taken] * share
        assert rows.offset is not None
        people = weights / np.broadcast_to(self.trial_weights, self.y.shape)[taken]
        weights *= sample.weights(is_case)
        rows = Block(rows.design, is_case, weights, rows.offset - sample.offset, people)
        eta = self.eta[taken] - sample.offset
        return replace(self, rows=rows, eta=eta, units=None, case_control=None, origin=None)


def unit_deviances(family: Family, link: Link, y: Floats, eta: Floats) -> Floats:
    """Each row's deviance at weight 1, which is 0 or infinite where the prediction is certain."""
    deviances, domain = family.at(link, y, eta).deviance(), domain_of(family, link)
    if (at_end := (eta <= domain.ends[0]) | (eta >= domain.ends[1])).any():
        y, mu = y[at_end], mean_of(eta[at_end], link, domain)
        limit = family.deviance(y, mu)
        deviances[at_end] = np.where(y == mu, 0.0, np.where(np.isnan(limit), np.inf, limit))
    return deviances
