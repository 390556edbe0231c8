"""The directions in which a separated fit goes to infinity, and what they do to any x·β."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask, Matrix
from oddsmith.solve.linear_programs import FLAT, distinct_rows, unit_rows

_BATCH = 300


@dataclass(frozen=True)
class Cone:
    """The likelihood nears its supremum along every t with `walls @ t > 0`, and along no other."""

    # A sparse matrix with rows of length 1, and one t inside the cone.
    walls: Matrix
    inside: Floats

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
        implied, pending = np.zeros(forms.shape[0], bool), np.arange(forms.shape[0])
        working = self._nearest
        while len(pending):
            working, used, witness = self._project(forms[pending[:1]].toarray()[0], working)
            rest = forms[pending]
            if witness is not None:
                settled = rest @ witness < -100 * FLAT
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

    @cached_property
    def _nearest(self) -> Integers:
        return np.argsort(self.walls @ self.inside)[: _BATCH + 2 * len(self.inside)]

    def _project(self, form: Floats, working: Integers) -> tuple[Integers, Integers, Floats | None]:
        """The walls that add up to the form, or else a direction in which the form is negative."""
        from scipy.optimize import nnls

        while True:
            part = self.walls[working]
            touched = np.union1d(part.indices, np.flatnonzero(form))
            matrix = part[:, touched].toarray().T
            weights, distance = nnls(matrix, form[touched], maxiter=50 * len(working))
            if distance < 100 * FLAT:
                return working, working[weights > 0], None
            witness = (weights @ part - form) / distance
            margins = self.walls @ witness
            margins[working] = 0
            if not len(crossed := np.flatnonzero(margins < -FLAT)):
                return working, working[:0], witness
            working = np.append(working, crossed[np.argsort(margins[crossed])[:_BATCH]])

    def essential(self, most: int) -> Cone | None:
        """The same cone from only the walls that bound it, or None if they are more than `most`."""
        order = np.argsort(self.walls @ self.inside)
        kept, rest, glance = order[: len(self.inside)], order[len(self.inside) :], 100
        while len(rest):
            # The nearest walls are the likeliest to matter, so too many are noticed early.
            batch, rest = rest[:glance], rest[glance:]
            batch = batch[~Cone(self.walls[kept], self.inside)._implied(self.walls[batch])]
            kept, rest = np.append(kept, batch[:100]), np.append(batch[100:], rest)
            glance *= 1 if len(batch) > 100 else 2
            if len(kept) > 2 * most + 200:
                return None
        # Independent walls, as separated levels give, cannot imply one another.
        for wall in kept[::-1] if len(kept) > len(self.inside) else ():
            others = kept[kept != wall]
            if Cone(self.walls[others], self.inside)._implied(self.walls[[wall]])[0]:
                kept = others
        return Cone(self.walls[kept], self.inside) if len(kept) <= most else None
