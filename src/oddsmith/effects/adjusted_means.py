"""A model's average mean, with every row given the same value of a variable or the same change.

Only the terms that hold the variable are encoded again. With several settings, the results for
one setting's groups are together.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers, Matrix
from oddsmith.design.matrices import Entries, as_matrix, identity, stack
from oddsmith.effects.averages import Averages, scale_rows
from oddsmith.effects.interpolation import interpolate
from oddsmith.effects.standardisation import Run, Standardiser, at_limits, defined
from oddsmith.effects.term_subsets import TermSubset
from oddsmith.formula.values import Variable
from oddsmith.solve.linear_programs import distinct_rows


def observed_means(rows: Standardiser) -> Averages:
    """The mean of the rows as they are."""
    return _curve(rows, rows.whole, rows.eta, np.zeros(1))[0]


def changed_means(
    rows: Standardiser, changes: Mapping[int, Variable], offset: Floats | None
) -> Averages:
    """The mean with some predictors, and perhaps the offset, replaced in every row."""
    piece = rows.piece(changes)
    rest = rows.whole.without(piece)
    changes, undefined = defined(changes)
    variables = rows.replaced(changes)
    offset = (rows.offset if offset is None else offset + rows.undefined) + undefined

    def of_run(run: Run) -> list[Any]:
        design = piece.layout.encode(variables, run.rows)
        eta = run.design.times(rest.coef) + design.times(piece.coef) + offset[run.rows]
        limits = rows.limits(rest.moves(run.design), piece.moves(design))
        mu, slope = rows.response(at_limits(eta, limits))
        return [run.mean(mu), run.mean_row(slope), run.mean_row(slope, design)]

    mean, of_rest, of_piece = rows.sum(of_run)
    return Averages(mean, rest.in_model(of_rest) + piece.in_model(of_piece))


def additive_means(rows: Standardiser, settings: Mapping[int, Variable]) -> Averages:
    """The means at many values of predictors that interact with no others.

    Each setting then adds the same amount to every row's η.
    """
    settings, undefined = defined(settings)
    count, n_groups = len(next(iter(settings.values()))), rows.n_groups
    piece = rows.piece(settings)
    rest = rows.whole.without(piece)
    design = piece.layout.encode(rows.replaced(settings), slice(0, count))
    amounts, own_rows = design.times(piece.coef), piece.rows(design)
    eta, order, parts = rows.finite_eta(rest), [], []
    for alike, limits in _limit_classes(rows, rest, piece.moves(design), count):
        for some, means, slopes in _shifted(rows, rest, at_limits(eta, limits), amounts[alike]):
            own = scale_rows(own_rows[np.repeat(alike[some], n_groups)], slopes)
            parts.append(Averages(means.value, means.gradient + own))
            order.append(alike[some])
    starts = np.argsort(np.concatenate(order)) * n_groups
    means = Averages.joined(parts).take(np.add.outer(starts, np.arange(n_groups)).ravel())
    return Averages(means.value + np.repeat(undefined + np.zeros(count), n_groups), means.gradient)


def _limit_classes(
    rows: Standardiser, rest: TermSubset, own_moves: Matrix, count: int
) -> Iterator[tuple[Integers, Floats | None]]:
    """The settings that send the same rows to the same limits, with those limits."""
    if (moves := rows.moves(rest)) is None:
        yield np.arange(count), None
        return
    first, row_kind = distinct_rows(moves)
    moves, (examples, kind) = moves[first], distinct_rows(own_moves)
    classes: dict[bytes, list[int]] = {}
    batch = max(1, 100_000 // len(first))
    for start in range(0, len(examples), batch):
        some = examples[start : start + batch]
        limits: Any = rows.limits(
            stack([moves] * len(some)), own_moves[np.repeat(some, len(first))]
        )
        for k, pattern in enumerate(limits.reshape(len(some), -1), start):
            classes.setdefault(pattern.tobytes(), []).append(k)
    for key, kinds in classes.items():
        yield np.flatnonzero(np.isin(kind, kinds)), np.frombuffer(key)[row_kind]


def _shifted(
    rows: Standardiser, piece: TermSubset, eta: Floats, amounts: Floats
) -> Iterator[tuple[Integers, Averages, Floats]]:
    """`_curve` at any number of amounts, some at a time, with their positions."""

    def curve(nodes: Floats) -> tuple[Averages, Floats]:
        return _curve(rows, piece, eta, nodes)

    def watched(result: tuple[Averages, Floats]) -> Floats:
        return np.hstack([part.reshape(-1, rows.n_groups) for part in (result[0].value, result[1])])

    if rows.link.name == "log" and not rows.domain.bounded and np.ptp(amounts) < 100:
        # An amount added to η multiplies the mean.
        factors = np.exp(amounts - amounts[0])[:, None]
        panels: Any = [(np.arange(len(amounts)), factors, curve(amounts[:1]))]
    else:
        panels = interpolate(curve, watched, amounts)
    for some, mixture, (means, slopes) in panels:
        if mixture is not None:
            mixture = as_matrix(Entries.of(mixture).kron(identity(rows.n_groups)), rows.sparse)
            means = Averages(mixture @ means.value, mixture @ means.gradient)
            slopes = mixture @ slopes
        yield some, means, slopes


def _curve(
    rows: Standardiser, piece: TermSubset, eta: Floats, amounts: Floats
) -> tuple[Averages, Floats]:
    """With each amount added to η: the mean μ with its gradient in a piece, and the mean dμ/dη."""

    def of_run(run: Run) -> list[Any]:
        parts = []
        for amount in amounts:
            mu, slope = rows.response(eta[run.rows] + amount)
            parts.append((run.mean(mu), run.mean(slope), run.mean_row(slope)))
        means, slopes, gradients = zip(*parts, strict=True)
        return [np.concatenate(means), np.concatenate(slopes), stack(gradients)]

    means, slopes, gradients = rows.sum(of_run)
    return Averages(means, piece.in_model(gradients)), slopes
