"""The directions in which a separated fit goes to infinity, and what they do to any x·β."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask, Matrix
from oddsmith.solve.interior import Interior
from oddsmith.solve.linear_programs import FLAT, distinct_rows, nonnegative_fit, unit_rows

_BATCH = 300
# From so many directions on, least squares for each form is slow.
_WIDE = 100
_MOST_DENSE = 2000


@dataclass(frozen=True)
class RecessionCone:
    """The likelihood nears its supremum along every t with `walls @ t > 0`, and along no other."""

    # A sparse matrix with rows of length 1, and one t inside the cone.
    walls: Matrix
    inside: Floats
    # How far rounding may turn a form. One this close to having a single sign is given it.
    slack: float = 100 * FLAT

    def signs(self, forms: Matrix) -> Floats:
        """The sign of each `form @ t` throughout the cone: 0, ±1, or NaN where it takes both."""
        from scipy.sparse import vstack

        forms = unit_rows(forms)
        signs = np.sign(forms @ self.inside)
        signs[(signs == 0) & (abs(forms).sum(axis=1) > 0)] = np.nan
        moving = np.flatnonzero(np.abs(signs) == 1)
        turned = (forms[moving] * signs[moving, None]).tocsr()
        # A form that is itself a wall needs no test, nor does one that repeats another.
        first, kind = distinct_rows(vstack([self.walls, turned]))
        doubtful = first >= self.walls.shape[0]
        certain = ~doubtful
        certain[doubtful] = self._implied(turned[first[doubtful] - self.walls.shape[0]])
        signs[moving[~certain[kind[self.walls.shape[0] :]]]] = np.nan
        return signs

    def _implied(self, forms: Matrix) -> Mask:
        """Which forms are sums of walls with no negative weight (Farkas' lemma)."""
        implied, refuted = self._by_edges(forms)
        pending, working = np.flatnonzero(~implied & ~refuted), self._nearest
        if len(pending) and _WIDE <= len(self.inside) <= _MOST_DENSE:
            pending = pending[~self._interior.turns_negative(forms[pending], self.slack)]
        while len(pending):
            working, used, witness = self._project(forms[pending[:1]].toarray()[0], working)
            rest = forms[pending]
            if witness is not None:
                settled = rest @ witness < -self.slack
            else:
                # The walls that settle one form often settle many.
                chosen = self.walls[used].toarray()
                weights = rest @ np.linalg.pinv(chosen)
                covered = np.square(weights @ np.linalg.qr(chosen.T).R.T).sum(axis=1)
                settled = (weights > -FLAT).all(axis=1) & (covered > 1 - 1e-14)
                settled[0] = True
                implied[pending[settled]] = True
            settled[0] = True
            pending = pending[~settled]
        return implied

    def _by_edges(self, forms: Matrix) -> tuple[Mask, Mask]:
        """Forms that the simplest walls show to be implied, and to be not so.

        With thousands of separated levels, this settles at once what would be thousands of tests.
        """
        none = np.zeros(forms.shape[0], bool)
        if len(self.inside) < 20 or not len(none) or self._edges is None:
            return none, none.copy()
        edges, within = self._edges
        negative = forms @ edges < -self.slack
        return negative.sum(axis=1) == 0, negative @ within > 0

    @cached_property
    def _edges(self) -> tuple[Matrix, Floats] | None:
        """The edges of the cone of some independent walls, and 1 for each that is in this cone."""
        from scipy.sparse.csgraph import structural_rank
        from scipy.sparse.linalg import splu

        size, edges = len(self.inside), None
        simplest = self.walls[np.argsort(np.diff(self.walls.indptr), kind="stable")[:size]]
        # Given a matrix that its zeros alone make singular, SuperLU misuses BLAS.
        if structural_rank(simplest) == size:
            with suppress(RuntimeError):  # they are not independent
                edges = splu(simplest.tocsc()).solve(np.eye(size))
        if edges is None:
            if len(chosen := self._independent()) < size:
                return None
            edges = np.linalg.inv(self.walls[chosen].toarray())
        edges = unit_rows(edges.T * (np.abs(edges.T) > 1e-14 * np.abs(edges).max())).T
        return edges, 1.0 * ((self.walls @ edges < -FLAT).sum(axis=0) == 0)

    @cached_property
    def _interior(self) -> Interior:
        return Interior(self.walls, self.inside)

    def _independent(self) -> list[int]:
        """Walls that each add a direction, nearest first: those tend to bound the cone."""
        size, chosen = len(self.inside), list[int]()
        if size > _MOST_DENSE:
            return chosen
        basis = np.zeros((size, size))
        for wall in np.argsort(self.walls @ self.inside, kind="stable")[: 20 * size].tolist():
            row = self.walls[[wall]].toarray()[0]
            row -= basis[: len(chosen)] @ row @ basis[: len(chosen)]
            if (length := np.linalg.norm(row)) > 1e-3:
                basis[len(chosen)] = row / length
                chosen.append(wall)
                if len(chosen) == size:
                    break
        return chosen

    @cached_property
    def _nearest(self) -> Integers:
        return np.argsort(self.walls @ self.inside)[: _BATCH + 2 * len(self.inside)]

    def _project(self, form: Floats, working: Integers) -> tuple[Integers, Integers, Floats | None]:
        """The walls that add up to the form, or else a direction in which the form is negative."""
        while True:
            part = self.walls[working]
            touched = np.union1d(part.indices, np.flatnonzero(form))
            matrix = part[:, touched].toarray().T
            weights = nonnegative_fit(matrix, form[touched])
            miss = weights @ part - form
            if (distance := np.linalg.norm(miss)) < self.slack:
                return working, working[weights > 0], None
            witness = miss / distance
            margins = self.walls @ witness
            margins[working] = 0
            if not len(crossed := np.flatnonzero(margins < -FLAT)):
                return working, working[:0], witness
            working = np.append(working, crossed[np.argsort(margins[crossed])[:_BATCH]])

    def without_rows(self, numeric: Mask) -> RecessionCone | CircularCone:
        """A cone to save. Walls are made from rows, so it has none that holds a row's numbers.

        `numeric` marks the directions that involve a numeric column.
        """
        size, counts = len(self.inside), np.diff(self.walls.indptr)
        plain = (counts == 1) | (abs(self.walls) @ numeric == 0)
        simplest = np.argsort(np.where(plain, counts, size + 1), kind="stable")[:size]
        few = RecessionCone(self.walls[simplest], self.inside)
        if plain[simplest].all() and (len(counts) == size or few._implies_all(self.walls)):
            return replace(few, slack=self.slack)
        middle = self._middle()
        margin = (self.walls @ middle).min()
        grain = 10 ** np.floor(np.log10(margin) - 1)
        return CircularCone(middle, float(np.floor(0.99 * margin / grain) * grain), self.slack)

    def _implies_all(self, forms: Matrix) -> bool:
        return bool(self._implied(forms[:_BATCH]).all() and self._implied(forms).all())

    def _middle(self) -> Floats:
        """The direction furthest from every wall: that of their convex hull's nearest point."""
        working = self._nearest
        while True:
            part = self.walls[working]
            matrix = np.vstack([part.toarray().T, np.ones(len(working))])
            middle = nonnegative_fit(matrix, np.eye(len(matrix))[-1]) @ part
            middle /= np.linalg.norm(middle)
            margins = self.walls @ middle
            if not (least := margins[working].min()) > (self.walls @ self.inside).min():
                return self.inside
            if not len(crossed := np.flatnonzero(margins < least)):
                return middle
            working = np.append(working, crossed[np.argsort(margins[crossed])[:_BATCH]])


@dataclass(frozen=True)
class CircularCone:
    """A cone within a `RecessionCone`: the directions whose angle to `inside` has a sine up to `margin`.

    It gives the same sign wherever the full cone gives one, but may give one where that has none.
    """

    inside: Floats
    margin: float
    slack: float

    def signs(self, forms: Matrix) -> Floats:
        """As `RecessionCone.signs`."""
        forms = unit_rows(forms)
        cosines = forms @ self.inside
        unsure = (np.abs(cosines) < self.margin) & (abs(forms).sum(axis=1) > 0)
        return np.where(unsure, np.nan, np.sign(cosines))
