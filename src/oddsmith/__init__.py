"""Logistic regression and generalized linear models: R's answers, fast, and right on hard data.

>>> import oddsmith as om
>>> fit = om.glm("y ~ x", {"y": [0, 1, 0, 1, 1], "x": [1, 2, 3, 4, 5]})
>>> fit.status
'converged'
"""

from importlib import import_module
from typing import TYPE_CHECKING

from oddsmith.api import compare, glm, glm_arrays, load, odds_table, select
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
from oddsmith.fit import Fit
from oddsmith.results.table import Table
from oddsmith.version import __version__

if TYPE_CHECKING:
    from oddsmith.data.files import read
    from oddsmith.design.survey.specification import Survey
    from oddsmith.imputation.result import impute
    from oddsmith.many.groups import glm_by
    from oddsmith.many.screening import screen
    from oddsmith.models.loglinear.fitting import loglinear
    from oddsmith.models.multinomial.fitting import multinomial
    from oddsmith.models.online.logistic import online_logistic
    from oddsmith.models.ordinal.fitting import ordinal
    from oddsmith.models.penalised.penalty import Penalty
    from oddsmith.models.pooled.fitting import pool
    from oddsmith.models.stratified.fitting import stratified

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
    "Penalty",
    "Poisson",
    "QuasiBinomial",
    "QuasiPoisson",
    "Survey",
    "Table",
    "Tweedie",
    "__version__",
    "compare",
    "glm",
    "glm_arrays",
    "glm_by",
    "impute",
    "load",
    "loglinear",
    "multinomial",
    "odds_table",
    "online_logistic",
    "ordinal",
    "pool",
    "read",
    "screen",
    "select",
    "stratified",
]


# These are imported on first use, so that a plain fit does not wait for them, or for Polars.
_HOMES = {
    "Penalty": "models.penalised.penalty",
    "Survey": "design.survey.specification",
    "glm_by": "many.groups",
    "impute": "imputation.result",
    "loglinear": "models.loglinear.fitting",
    "multinomial": "models.multinomial.fitting",
    "online_logistic": "models.online.logistic",
    "ordinal": "models.ordinal.fitting",
    "pool": "models.pooled.fitting",
    "read": "data.files",
    "screen": "many.screening",
    "stratified": "models.stratified.fitting",
}

if not TYPE_CHECKING:  # or a checker would pass any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'oddsmith' has no attribute {name!r}")
        return getattr(import_module(f"oddsmith.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
