"""The likelihood of a model with absorbed effects, which are profiled out of it."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.core.hypothesis import Hypothesis
from oddsmith.core.likelihood import Likelihood, RowScores, Statistic
from oddsmith.design.encoded.blocks import Block, Blocks
from oddsmith.design.encoded.encoding import EncodedDesign
from oddsmith.design.encoded.sparse import as_array
from oddsmith.errors import Advice, OddsmithError, listing
from oddsmith.models.absorbed.columns import independent_columns, negligible_sizes
from oddsmith.models.absorbed.factors import AbsorbedFactor, AbsorbedFactors
from oddsmith.models.absorbed.problem import AbsorbedProblem, FittedGroups
from oddsmith.models.absorbed.projection import WithinProjection
from oddsmith.models.absorbed.rank import rank_of
from oddsmith.models.absorbed.solver import solve_absorbed
from oddsmith.models.glm.likelihood import GLMLikelihood
from oddsmith.solve.problem import Problem
from oddsmith.solve.solution import Solution

_FEW_CLUSTERS = 100


class AbsorbedLikelihood(GLMLikelihood):
    """A row's score is that of its columns net of the effects."""

    # Those columns give no leverages, since they leave out the part that is due to the effects.
    has_working_weights = False

    @property
    def groups(self) -> FittedGroups:
        return cast(AbsorbedProblem, self.solution.problem).groups

    def row_scores(self, block: Block) -> RowScores:
        problem, params = cast(AbsorbedProblem, self.solution.problem), self.solution.params
        if not np.allclose(
            problem.parametrisation.to_centred(params), self.solution.estimates.finite
        ):
            offset = np.empty(len(block))
            offset[self.groups.order] = problem.at_best_effects(params).eta
            block = replace(block, offset=offset - block.design.times(params))
        return super().row_scores(block)

    def restricted(self, hypothesis: Hypothesis) -> Problem:
        """The columns alone. `estimate` adds the effects."""
        fitted = self.solution.problem
        plain = Problem(fitted.blocks, fitted.family, fitted.link, fitted.parametrisation)
        solution = replace(self.solution, problem=plain)
        return GLMLikelihood(self.training, solution, self.dispersion).restricted(hypothesis)

    def estimate(self, problem: Problem, start: Floats | None = None) -> Solution:
        return solve_absorbed(problem, self.groups.factors)

    def why_not(self, statistic: Statistic) -> str | None:
        return "There is no score test with absorbed effects" if statistic == "score" else None

    # Comparing models.

    def why_not_nested(self, smaller: Likelihood, statistic: Statistic) -> str | None:
        if not isinstance(smaller, GLMLikelihood):
            return "they are different kinds of model"
        ours, theirs = (GLMLikelihood(own.training, own.solution, 1.0) for own in (self, smaller))
        if reason := ours.why_not_nested(theirs, statistic):
            return reason
        if isinstance(smaller, AbsorbedLikelihood):
            if not self._spans(smaller):
                return "the larger does not absorb all that the smaller does"
            if smaller._spans(self):
                return None
        if statistic != "lr":
            return "only the model's own covariance gives a test of absorbed effects"
        return None

    def _spans(self, other: AbsorbedLikelihood) -> bool:
        """Whether these effects can give all that another model's can. Random ones test all."""
        generator, factors = np.random.default_rng(0), other.groups.factors.written
        column = np.sum([generator.normal(size=f.size)[f.codes] for f in factors], axis=0)
        return bool(np.abs(self._net_of_effects(column[None])).max() < 1e-6)

    def _net_of_effects(self, columns: Floats) -> Floats:
        indicators = self.groups.factors.indicators()
        columns = columns.take(indicators.rows, axis=1)
        WithinProjection(indicators, np.ones(len(indicators))).residualise(columns)
        return columns

    def embedded(self, smaller: Likelihood) -> EncodedDesign:
        """Each column is replaced by one of this model's that differs from it only in effects."""
        ours, theirs = (_written_out(own.encoded) for own in (self, smaller))
        # The last column is the difference between the offsets.
        offset = self.encoded.row_values(lambda block: block.offset)
        theirs = np.vstack(
            [theirs, smaller.encoded.row_values(lambda block: block.offset) - offset]
        )
        ones, net = np.ones(ours.shape[1]), self._net_of_effects(theirs)
        own, basis, _ = independent_columns(
            self._net_of_effects(ours), ones, negligible_sizes(ours)
        )
        coef = np.linalg.lstsq(own.T, net.T)[0]
        is_spanned = (net - coef.T @ own).std(axis=1) <= negligible_sizes(theirs)
        coef[np.abs(coef) <= negligible_sizes(theirs)] = 0
        theirs[is_spanned] = (basis @ coef).T[is_spanned] @ ours
        rows = self.encoded.blocks.map(Block.without_columns).merged()
        block = replace(rows, offset=offset + theirs[-1]).with_columns(theirs[:-1])
        sizes, count = np.abs(theirs[:-1]).max(axis=1), len(theirs) - 1
        return EncodedDesign(Blocks([block]), np.eye(count), np.zeros(count), sizes, 0, None)

    # Robust covariances.

    @property
    def informative_rows(self) -> Mask:
        return self.groups.informative

    @cached_property
    def unnested(self) -> list[AbsorbedFactor]:
        """The factors that have a level in several clusters, in every way of clustering."""
        factors, clusters = self.groups.factors.written, self.training.clusters
        ways = (clusters.ways or [clusters]) if clusters else []
        rows = np.flatnonzero(self.informative_rows)
        return [f for f in factors if not any(_is_nested(f, way.codes, rows) for way in ways)]

    @cached_property
    def sandwich_size(self) -> tuple[int, int]:
        """Effects that are nested in the clusters cost no degrees of freedom, but for one."""
        groups, n_singletons = self.groups, int(self.groups.singletons.sum())
        if len(self.unnested) == len(groups.factors.written):
            effects = groups.rank.value - n_singletons
        elif self.unnested:
            effects = rank_of(AbsorbedFactors(self.unnested).indicators(groups.informative)).value
        else:
            effects = 1
        return round(groups.rows.count()) - n_singletons, len(self.solution.params) + effects

    def sandwich_kind(self, kind: str | None) -> str | None:
        clusters = self.training.clusters
        # An effect within one cluster adds only leverages of 1, which CR2 leaves out anyway.
        has_leverages = clusters is not None and not clusters.ways and not self.unnested
        if kind is None:
            return None if clusters and has_leverages and clusters.count <= _FEW_CLUSTERS else "HC1"
        if kind in ("HC0", "HC1") or has_leverages:
            return kind
        other = ""
        if clusters and not clusters.ways:
            labels = listing(factor.label for factor in self.unnested)
            other = f", or move {labels} before the '|' as factor()"
        raise OddsmithError(
            Advice(
                f"{kind} needs leverages, which are known only if every absorbed effect lies "
                f'within one cluster. Use cov="HC1"{other}.',
                cov="HC1",
            )
        )


def _written_out(encoded: EncodedDesign) -> Floats:
    stored = as_array(encoded.to_stored)
    return encoded.by_row(encoded.blocks.join(lambda block: block.design.times(stored))).T


def _is_nested(factor: AbsorbedFactor, clusters: Integers, rows: Integers) -> bool:
    for some in (rows[:10_000], rows):  # the first few usually show that it is not
        cluster_of, codes, own = np.empty(factor.size, np.intp), factor.codes[some], clusters[some]
        cluster_of[codes] = own
        if not np.array_equal(cluster_of.take(codes), own):
            return False
    return True
