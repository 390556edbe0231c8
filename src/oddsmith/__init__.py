"""Logistic regression and generalized linear models: R's answers, fast, and right on hard data.

>>> import oddsmith as om
>>> fit = om.glm("y ~ x", {"y": [0, 1, 0, 1, 1], "x": [1, 2, 3, 4, 5]})
>>> fit.status
'converged'
"""

from importlib import import_module
from typing import TYPE_CHECKING

from oddsmith.errors import (
    ConvergenceError,
    DataError,
    FormulaError,
    ModelFileError,
    OddsmithError,
    OddsmithWarning,
)
from oddsmith.families import (
    Binomial,
    Family,
    Gamma,
    Gaussian,
    InverseGaussian,
    Link,
    NegativeBinomial,
    Poisson,
    QuasiBinomial,
    QuasiPoisson,
    Tweedie,
)
from oddsmith.models.fit import Fit, load
from oddsmith.models.glm import glm, glm_arrays
from oddsmith.present.table import Table
from oddsmith.version import __version__

if TYPE_CHECKING:
    from oddsmith.data.files import read
    from oddsmith.models.categories.fitting import multinomial, ordinal
    from oddsmith.models.interpretation.odds import odds_table
    from oddsmith.models.online import online_logistic
    from oddsmith.models.tables.loglinear import loglinear
    from oddsmith.models.tables.stratified import stratified
    from oddsmith.models.uncertainty.comparing import compare
    from oddsmith.models.uncertainty.selecting import select

__all__ = [
    "Binomial",
    "ConvergenceError",
    "DataError",
    "Family",
    "Fit",
    "FormulaError",
    "Gamma",
    "Gaussian",
    "InverseGaussian",
    "Link",
    "ModelFileError",
    "NegativeBinomial",
    "OddsmithError",
    "OddsmithWarning",
    "Poisson",
    "QuasiBinomial",
    "QuasiPoisson",
    "Table",
    "Tweedie",
    "__version__",
    "compare",
    "glm",
    "glm_arrays",
    "load",
    "loglinear",
    "multinomial",
    "odds_table",
    "online_logistic",
    "ordinal",
    "read",
    "select",
    "stratified",
]


# These are imported on first use, so that a plain fit does not wait for them, or for Polars.
_HOMES = {
    "compare": "models.uncertainty.comparing",
    "loglinear": "models.tables.loglinear",
    "multinomial": "models.categories.fitting",
    "odds_table": "models.interpretation.odds",
    "online_logistic": "models.online",
    "ordinal": "models.categories.fitting",
    "read": "data.files",
    "select": "models.uncertainty.selecting",
    "stratified": "models.tables.stratified",
}

if not TYPE_CHECKING:  # or a checker would pass any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'oddsmith' has no attribute {name!r}")
        return getattr(import_module(f"oddsmith.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
