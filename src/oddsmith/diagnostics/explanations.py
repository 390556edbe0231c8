"""`explain` for the tests of log-linear and ordinal models."""

from functools import partial

from oddsmith.inference.named_tests import NamedTest, explain_tests

_CELLS = "the number of cells with a fitted count above 0, less the parameters that they determine"
_NULL = "the table has the model's structure"
_G2 = NamedTest("likelihood ratio (G2)", _NULL, "2 Σ observed · log(observed / fitted)", _CELLS)
_X2 = NamedTest("Pearson (X2)", _NULL, "Σ (observed − fitted)² / fitted", _CELLS)
explain_diagnostics = partial(explain_tests, [_G2, _X2])
