import numpy as np
import pytest
from scipy.optimize import linprog

import oddsmith as om
from oddsmith.solve.recession_cone import RecessionCone


def sign_by_programs(form, walls):
    """Whether the form can be negative, and whether positive, anywhere in the cone."""
    low, high = (
        -linprog(s * form, -walls, np.zeros(len(walls)), bounds=(-1, 1)).fun for s in (1, -1)
    )
    return np.nan if min(low, high) > 1e-9 else float(high > 1e-9) - float(low > 1e-9)


@pytest.mark.parametrize("seed", [1, 3])
def test_signs_in_a_sparse_table(seed, monkeypatch):
    counts = np.random.default_rng(seed).poisson(0.17, (8, 8, 8))
    cells = dict(zip("abc", np.indices(counts.shape).reshape(3, -1).astype(str), strict=True))
    cells["n"] = counts.ravel()
    estimates = om.glm("n ~ .^2", cells, "poisson")._model.record.estimates
    moving, walls = estimates.recession_directions.any(axis=1), estimates.cone.constraints.toarray()
    wanted = [
        sign_by_programs(f / np.abs(f).max(), walls) for f in estimates.recession_directions[moving]
    ]
    np.testing.assert_array_equal(estimates.signs[moving], wanted)
    # Without the shortcut, every sign comes from a projection.
    monkeypatch.setattr(
        RecessionCone, "_by_extreme_rays", lambda _, forms: np.zeros((2, forms.shape[0]), bool)
    )
    np.testing.assert_array_equal(estimates.find_signs()[moving], wanted)
