import numpy as np
import pytest

import oddsmith as om
from oddsmith.solve.cone import Cone


@pytest.mark.parametrize("seed", range(4))
def test_edges_give_the_signs_that_projections_give(seed, monkeypatch):
    counts = np.random.default_rng(seed).poisson(0.17, (8, 8, 8))
    cells = dict(zip("abc", np.indices(counts.shape).reshape(3, -1).astype(str), strict=True))
    cells["n"] = counts.ravel()
    quick = om.glm("n ~ .^2", cells, "poisson")
    assert quick.record.estimates.escapes.shape[1] >= 20
    monkeypatch.setattr(Cone, "_by_edges", lambda _, forms: np.zeros((2, forms.shape[0]), bool))
    np.testing.assert_array_equal(quick.coef, om.glm("n ~ .^2", cells, "poisson").coef)
