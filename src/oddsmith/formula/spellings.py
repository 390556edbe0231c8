"""Other names for the functions of a formula: NumPy's, pandas', and R's with their package."""

_R_PACKAGES = ("base", "stats", "splines", "MASS", "dplyr")
# NumPy's functions that have the same name here.
_SHARED = (
    "log log2 log10 log1p exp expm1 sqrt cbrt abs sign floor trunc sin cos tan sinh cosh tanh "
    "asin acos atan asinh atanh mean median quantile min max sum"
)
_NUMPY = {name: name for name in _SHARED.split()} | {
    **dict.fromkeys(["absolute", "fabs"], "abs"),
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "tanh")},
    **{f"nan{name}": name for name in ("mean", "median", "quantile", "min", "max", "sum")},
    **{f"nan{name}": f"np.{name}" for name in ("std", "var", "percentile")},
    "around": "np.round",
    "array": "c",
    "ceil": "ceiling",
    "isnan": "is.na",
    "logical_xor": "xor",
    "maximum": "pmax",
    "minimum": "pmin",
    "pow": "np.power",
    "where": "ifelse",
}
_SYNONYMS = {
    "as.double": "as.numeric",
    "as.ordered": "ordered",
    "pd.qcut": "qcut",
    "if_else": "ifelse",
    **dict.fromkeys(["logit", "special.logit", "scipy.special.logit"], "qlogis"),
    **dict.fromkeys(["expit", "special.expit", "scipy.special.expit"], "plogis"),
    **dict.fromkeys(["pd.isna", "pd.isnull"], "is.na"),
    **dict.fromkeys(["pd.notna", "pd.notnull"], "complete.cases"),
}


def canonical(written: str) -> str:
    """The one name by which the library knows a function, however it was written."""
    package, _, name = written.rpartition("::")
    if package not in ("", *_R_PACKAGES):
        return written
    module, _, rest = name.partition(".")
    if module in ("np", "numpy", "math") and rest:
        return _NUMPY.get(rest, f"np.{rest}")
    return _SYNONYMS.get(name, name)
