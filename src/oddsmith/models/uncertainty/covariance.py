"""The choice of covariance: the model's own, or a robust one."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

from oddsmith.design.clusters import cluster_input, clusters_of
from oddsmith.design.recipe import argument_node
from oddsmith.design.training import Training
from oddsmith.errors import OddsmithError, choose
from oddsmith.inference import robust
from oddsmith.inference.clustered import Members, members_of
from oddsmith.models.core import FitCore
from oddsmith.models.record import Record, Robust
from oddsmith.parallel import computing
from oddsmith.solve.solution import Solution


class CovarianceChoice(FitCore):
    """`Fit.with_cov`."""

    @computing()
    def with_cov(self, cov: str | None = None, cluster: Any = None) -> Self:
        """The same fit with another covariance, which every interval and test then uses.

        Args:
            cov: ``"model"``, or ``"HC0"`` to ``"HC3"``. With clusters the default is ``"HC0"``.
            cluster: A column's name, ``"a:b"`` or an array: which rows belong together. A clustered
                fit keeps its clusters unless this is False or `cov` is ``"model"``.
        """
        is_named = cluster is None or cluster is False or isinstance(cluster, str)
        training, solution = self.workings("Another covariance", in_parts=is_named)
        if cov is None and (cluster is None or cluster is False):
            raise OddsmithError('Say which covariance, as in with_cov("HC3") or cluster="id".')
        clusters = training.clusters if cluster is None and cov != "model" else None
        if training.streamed is not None and isinstance(cluster, str):
            from oddsmith.models.streamed import clustered

            node: Any = argument_node(cluster, training.source)
            training, solution = clustered(training, solution, node)
            clusters = training.clusters
        elif cluster is not None and cluster is not False:
            if isinstance(cluster, str):
                from oddsmith.models.unchanged import check_unchanged

                check_unchanged(self, "Another covariance")
            source = training.source
            clusters = clusters_of(cluster_input(cluster, source), training.kept, source)
        training = replace(training, clusters=clusters)
        record = with_covariance(self.record, training, solution, kind_of(cov, clusters))
        known = {k: v for k, v in vars(self).items() if k in ("null_deviance", "loglik")}
        return type(self)(record, (training, solution), **known)


def robust_units(fit: FitCore) -> Members | bool:
    """The clusters of a clustered fit, or else whether its covariance is robust."""
    training, solution = fit.workings("A robust test")
    if training.clusters:
        return members_of(training, solution, training.clusters)
    return fit.record.robust is not None


def kind_of(cov: str | None, clusters: object) -> str | None:
    """The kind of robust covariance that the arguments ask for, or None for the model's own."""
    kinds = {"model": None} | {kind: kind for kind in robust.KINDS}
    name = cov.upper() if isinstance(cov, str) and cov.upper() in kinds else cov
    kind = None if cov is None else choose("cov", name, kinds)
    return kind or (None if clusters is None else "HC0")


def with_covariance(
    record: Record, training: Training, solution: Solution, kind: str | None
) -> Record:
    """The record with the covariance of this kind, over the training's clusters if it has any."""
    workings = training, solution
    if kind is None:
        return _corrected(replace(record, estimates=solution.estimates, robust=None), *workings)
    clusters = training.clusters
    found = robust.sandwich(training, solution, kind, clusters, record.dispersion)
    name = clusters.name if clusters else ""
    described = Robust(kind, name, found.n_clusters, found.exact_rows)
    return _corrected(replace(record, estimates=found.estimates, robust=described), *workings)


def _corrected(record: Record, training: Training, solution: Solution) -> Record:
    """A known prevalence takes some of the variance from a case-control fit's intercept."""
    if training.recipe.case_control is None:
        return record
    from oddsmith.inference.case_control import with_known_prevalence

    is_robust = record.robust is not None
    estimates = with_known_prevalence(record.estimates, training, solution, is_robust)
    return replace(record, estimates=estimates)
