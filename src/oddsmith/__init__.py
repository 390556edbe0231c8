"""Logistic regression and generalized linear models: R's answers, fast, and right on hard data.

>>> import oddsmith as om
>>> fit = om.glm("y ~ x", {"y": [0, 1, 0, 1, 1], "x": [1, 2, 3, 4, 5]})
>>> fit.status
'converged'
"""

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
    from oddsmith.models.comparing import compare
    from oddsmith.models.odds import odds_table
    from oddsmith.models.online import online_logistic
    from oddsmith.models.selecting import select
    from oddsmith.models.tables.loglinear import loglinear
    from oddsmith.models.tables.stratified import stratified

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


def __getattr__(name: str) -> object:
    # Reading files takes Polars, which those who bring their own frames need not wait for.
    if name == "read":
        from oddsmith.data.files import read

        return read
    if name in ("compare", "select"):
        from oddsmith.models import comparing, selecting

        return comparing.compare if name == "compare" else selecting.select
    if name in ("multinomial", "ordinal"):
        from oddsmith.models.categories import fitting

        return getattr(fitting, name)
    if name == "odds_table":
        from oddsmith.models.odds import odds_table

        return odds_table
    if name in ("loglinear", "stratified"):
        from oddsmith.models.tables import loglinear, stratified

        return loglinear.loglinear if name == "loglinear" else stratified.stratified
    if name == "online_logistic":
        from oddsmith.models.online import online_logistic

        return online_logistic
    raise AttributeError(f"module 'oddsmith' has no attribute {name!r}")
