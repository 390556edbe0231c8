"""Association within strata. Each function takes counts by row, column and stratum."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from oddsmith.arrays import Floats, Mask


def informative(counts: Floats) -> Mask:
    """The strata with two rows and two columns in use. Any other is fixed by its margins."""
    seen = counts > 0
    if counts.shape[:2] == (2, 2):
        return (seen[0, 0] & seen[1, 1]) | (seen[0, 1] & seen[1, 0])
    return (seen.any(axis=1).sum(axis=0) > 1) & (seen.any(axis=0).sum(axis=0) > 1)


def log_odds_ratios(counts: Floats) -> tuple[Floats, Floats]:
    """Each 2 × 2 stratum's log odds ratio, and Woolf's standard error where no count is zero."""
    (a, b), (c, d) = counts
    estimate = np.log(a * d / (b * c))
    return estimate, np.where(np.isfinite(estimate), np.sqrt((1 / counts).sum(axis=(0, 1))), np.nan)


def pearson_tests(counts: Floats) -> tuple[Floats, Floats]:
    """Each stratum's X² for independence, and its degrees of freedom on the levels in use."""
    rows, columns = counts.sum(axis=1), counts.sum(axis=0)
    expected = rows[:, None] * columns / rows.sum(axis=0)
    statistic = np.nansum((counts - expected) ** 2 / expected, axis=(0, 1))
    df = np.prod([np.maximum((m > 0).sum(axis=0) - 1.0, 0) for m in (rows, columns)], axis=0)
    return np.where(df > 0, statistic, np.nan), df


def general_association(counts: Floats) -> tuple[float, int]:
    """The Cochran–Mantel–Haenszel statistic of informative I × J strata, and its df."""
    rows, columns = counts.sum(axis=1), counts.sum(axis=0)
    n = rows.sum(axis=0)
    excess = (counts.sum(axis=2) - (rows / n) @ columns.T)[1:, 1:]
    i, j = excess.shape
    variance = np.zeros((i * i, j * j))
    for start in range(0, len(n), 4096):  # a stratum's share is larger than the stratum itself
        part = slice(start, start + 4096)
        left, right = (_multinomial_cov(m[1:, part] / n[part]) for m in (rows, columns))
        variance += (left * (n[part] ** 2 / (n[part] - 1))) @ right.T
    variance = variance.reshape(i, i, j, j).transpose(0, 2, 1, 3).reshape(i * j, i * j)
    # Levels that never share a stratum make the variance singular, and cost degrees of freedom.
    scale = np.sqrt(np.where(variance.diagonal() > 0, variance.diagonal(), 1))
    values, vectors = np.linalg.eigh(variance / np.outer(scale, scale))
    kept = values > 1e-11 * values[-1]
    return float(np.sum((excess.ravel() / scale @ vectors)[kept] ** 2 / values[kept])), int(
        kept.sum()
    )


def _multinomial_cov(shares: Floats) -> Floats:
    return (shares * (np.eye(len(shares))[:, :, None] - shares[:, None])).reshape(
        -1, shares.shape[1]
    )


class Fourfold:
    """Informative 2 × 2 strata, whose odds ratio is ad / bc."""

    def __init__(self, counts: Floats) -> None:
        (self.a, self.b), (self.c, self.d) = counts
        self.diagonal = self.a + self.d
        self.across = self.b + self.c
        self.n = self.diagonal + self.across
        self.r, self.s = self.a * self.d / self.n, self.b * self.c / self.n
        self.r_sum, self.s_sum = self.r.sum(), self.s.sum()
        # Mantel and Haenszel's estimate.
        self.odds_ratio = float(self.r_sum / self.s_sum)

    def std_error(self) -> float:
        """That of the log of the estimate, by Robins, Breslow and Greenland."""
        p, r, s = self.diagonal / self.n, self.r_sum, self.s_sum
        pr, ps = np.einsum("i,i", p, self.r), np.einsum("i,i", p, self.s)
        return float(np.sqrt((pr / r**2 + (ps + r - pr) / (r * s) + (s - ps) / s**2) / 2))

    def cochran_mantel_haenszel(self) -> tuple[float, float]:
        """The statistic, without and with the continuity correction."""
        row, column, n = self.a + self.b, self.a + self.c, self.n
        variance = np.sum(row * (n - row) * column * (n - column) / (n * n * (n - 1)))
        excess = abs(self.r_sum - self.s_sum)
        corrected = excess - 0.5 if excess >= 0.5 else excess
        return float(excess**2 / variance), float(corrected**2 / variance)

    @cached_property
    def _shift(self) -> Floats:
        """What must be added to a and d, and taken from b and c, to give the common odds ratio."""
        ratio = self.odds_ratio
        linear, constant = self.diagonal + ratio * self.across, (ratio * self.s - self.r) * self.n
        # This form of the quadratic's root holds at a ratio of 1, and cancels nothing.
        return 2 * constant / (linear + np.sqrt(linear * linear + 4 * (1 - ratio) * constant))

    def expected(self) -> list[Floats]:
        """The four counts with each stratum's margins and the common odds ratio."""
        shift = self._shift
        return [self.a + shift, self.b - shift, self.c - shift, self.d + shift]

    def breslow_day(self) -> tuple[float, float]:
        """The statistic, without and with Tarone's correction."""
        a, b, c, d = self.expected()
        precision = (a + d) / (a * d) + (b + c) / (b * c)
        statistic = float(np.einsum("i,i,i", self._shift, self._shift, precision))
        return statistic, max(statistic - float(self._shift.sum() ** 2 / np.sum(1 / precision)), 0)
