"""What the penalty of a model's smooth terms has done to its coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.design.encoded.design_matrix import StoredGram
from oddsmith.design.encoded.sparse import as_array
from oddsmith.design.smooths import Smooth
from oddsmith.solve.parametrisation import Parametrisation
from oddsmith.solve.solution import Estimates


@dataclass(frozen=True)
class Shrinkage:
    """With S the penalty and V the inverse penalised information, F = I − VS shrinks estimates.

    The first four fields have an entry for each coefficient. They are part of the saved format.
    """

    # The diagonal of S.
    penalty: list[float]
    # How far the diagonals of F and of 2F − F² fall short of 1. The first gives the effective
    # degrees of freedom. The second gives those of tests and the AIC, which allow for the bias.
    lost_df: list[float]
    lost_test_df: list[float]
    # V√S. The part of V that is the prior variance of the smoothing bias is this times itself.
    bias_root: list[list[float]]
    # For each smooth, XᵀWX of its own columns.
    information: list[list[list[float]]]

    @property
    def saved_df(self) -> float:
        """How many more residual degrees of freedom there are than without the penalty."""
        return sum(self.lost_df)

    def with_bias(self, estimates: Estimates, dispersion: float) -> Estimates:
        """A sandwich measures only the variance, and intervals must allow for the bias too."""
        bias = np.sqrt(dispersion) * np.array(self.bias_root)
        return replace(estimates, root=np.hstack([estimates.root, bias]))

    def edf_of(self, columns: Integers) -> float:
        """The effective degrees of freedom of some columns that are not aliased."""
        return len(columns) - float(np.take(self.lost_df, columns).sum())

    def test_df_of(self, columns: Integers) -> float:
        """Likewise, the degrees of freedom of their test."""
        return len(columns) - float(np.take(self.lost_test_df, columns).sum())


def shrinkage_of(
    smooths: Sequence[Smooth],
    penalty: Floats,
    estimates: Estimates,
    gram: StoredGram | None,
    parametrisation: Parametrisation,
    binding: Floats | None = None,
) -> Shrinkage:
    """That of a fit, whose `gram` is of the `parametrisation`'s stored columns, if it has rows.

    `binding` has a row for each inequality that binds, over the coefficients.
    """
    root, penalised = estimates.root, np.flatnonzero(penalty)
    scaled = root[penalised] * np.sqrt(penalty[penalised, None])
    lost, lost_in_tests = np.zeros((2, len(penalty)))
    lost[penalised] = np.square(scaled).sum(axis=1) if gram else 1.0
    lost_in_tests[penalised] = np.square(scaled @ scaled.T).sum(axis=1) if gram else 1.0
    if binding is not None and len(binding):
        # With P the projection off the constraints' face, F loses P(I − VS).
        _, sizes, axes = np.linalg.svd(binding / np.linalg.norm(binding, axis=1)[:, None], False)
        normals = axes[sizes > 1e-8]
        whitened = normals @ root
        freed = normals - whitened @ root.T * penalty
        lost += np.einsum("ij,ji->i", root @ np.linalg.pinv(whitened), freed)
    information = [_information(smooth.columns, gram, parametrisation) for smooth in smooths]
    return Shrinkage(
        penalty.tolist(),
        lost.tolist(),
        lost_in_tests.tolist(),
        (root @ scaled.T).tolist(),
        [block.tolist() for block in information],
    )


def _information(
    columns: Integers, gram: StoredGram | None, parametrisation: Parametrisation
) -> Floats:
    if gram is None:
        return np.zeros((len(columns), len(columns)))
    centred, core = as_array(parametrisation.encoded.shift(+1)[:, columns]), gram.parts()[0]
    stored = np.array([parametrisation.centred_to_stored(c)[: len(core)] for c in centred.T])
    return stored @ core @ stored.T
