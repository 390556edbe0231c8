"""The same information gives the same answer, however its rows are grouped and in any unit.

Every public analysis is either in `ANALYSES`, or in `OF_ROWS` with the reason why it must differ.
"""

import sqlite3
import tempfile
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

import oddsmith as om
from oddsmith.execution.budget import MemoryBudget
from oddsmith.models.categories.fitting import CategoryFit
from oddsmith.models.ordinal.fitting import OrdinalFit
from oddsmith.plots.kinds import KINDS

KEYS = ["x", "g", "z"]
TERMS = "x + g + z"
IN_PARTS = MemoryBudget(2e6, is_binding=False, always_streams=True)


@dataclass(frozen=True)
class Form:
    """One way to write down some data."""

    data: pl.DataFrame
    response: str = "y"
    settings: dict = field(default_factory=dict)
    offset: str = ""
    # How many of its units of exposure make one of the first form's.
    unit: float = 1.0
    model: object = om.glm

    def formula(self, terms=TERMS):
        return f"{self.response} ~ {terms}{self.offset}"

    def fit(self, terms=TERMS):
        if "memory" not in self.settings:
            return self.model(self.formula(terms), self.data, **self.settings)
        fit = self.model(self.formula(terms), self.data.lazy(), **self.settings)
        assert fit._model.require_data("", chunked=True)[0].streamed
        return fit


def people(n=2400):
    rng = np.random.default_rng(3)
    x, g, z = rng.integers(9, size=n) ** 1.2 / 4, rng.integers(3, size=n), rng.integers(2, size=n)
    frame = pl.DataFrame({"x": x, "g": np.array(list("abc"))[g], "z": 1.0 * z})
    return frame, 0.4 * x + 0.3 * g + 0.2 * z - 1.2, rng


def binary_forms():
    frame, eta, rng = people()
    rows = frame.with_columns(y=1 * (rng.logistic(size=len(eta)) < eta))
    rows = rows.with_columns(half=np.arange(len(rows)) % 2)
    totals = pl.col("y").sum(), pl.len().alias("n")
    cells = rows.group_by(KEYS, maintain_order=True).agg(totals)
    halves = rows.group_by([*KEYS, "half"], maintain_order=True).agg(totals)
    repeats = rows.group_by([*KEYS, "y"], maintain_order=True).len("n")
    return {
        "rows": Form(rows),
        "trials": Form(cells, settings={"trials": "n"}),
        "cbind": Form(halves, "cbind(y, n - y)"),
        "frequency": Form(repeats, settings={"frequency": "n"}),
        "streamed": Form(halves, settings={"trials": "n", "memory": IN_PARTS}),
    }


def rate_forms():
    frame, eta, rng = people()
    years = rng.uniform(0.05, 1, len(eta)) * (1 + frame["x"].to_numpy())
    rows = frame.with_columns(t=years, y=rng.poisson(0.5 * years * np.exp(eta)))
    cells = rows.group_by(KEYS, maintain_order=True).agg(pl.col("y", "t").sum())
    poisson = {"family": "poisson"}
    return {
        "rows": Form(rows, settings=poisson | {"exposure": "t"}),
        "pooled": Form(cells, settings=poisson | {"exposure": "t"}),
        "offset": Form(cells, settings=poisson, offset=" + offset(log(t))"),
        "weights": Form(rows, "I(y / t)", poisson | {"weights": "t"}),
        "days": Form(rows, settings=poisson | {"exposure": "t * 365.25"}, unit=365.25),
        "streamed": Form(rows, settings=poisson | {"exposure": "t", "memory": IN_PARTS}),
    }


def amount_forms(family):
    frame, eta, rng = people(300)
    w, n = rng.uniform(0.3, 3, len(eta)), rng.integers(1, 3, len(eta))
    y = rng.gamma(3 * w, np.exp(eta) / (3 * w))
    if family.startswith("tweedie"):
        y *= rng.random(len(y)) < 0.7
    repeats, own = frame.with_columns(y=y, w=w, n=n), {"family": family, "link": "log"}
    rows = repeats[np.repeat(np.arange(len(n)), n)]
    return {
        "rows": Form(rows, settings=own | {"weights": "w"}),
        "days": Form(repeats, settings=own | {"weights": "w * 365.25", "frequency": "n"}),
    }


def category_forms(model):
    frame, eta, rng = people(900)
    rows = frame.with_columns(y=np.digitize(eta + rng.logistic(size=len(eta)), [-1, 0.5]))
    repeats = rows.group_by([*KEYS, "y"], maintain_order=True).len("n")
    return {
        "rows": Form(rows, model=model),
        "frequency": Form(repeats, settings={"frequency": "n"}, model=model),
    }


AMOUNTS = ("gaussian", "gamma", "inverse_gaussian", "tweedie(1.5)")
FORMS = {
    "binary": binary_forms(),
    "rate": rate_forms(),
    **{family: amount_forms(family) for family in AMOUNTS},
    "ordinal": category_forms(om.ordinal),
    "multinomial": category_forms(om.multinomial),
}


@cache
def fitted(kind, name, terms=TERMS):
    return FORMS[kind][name].fit(terms)


@dataclass(frozen=True)
class Case:
    """A form and its fits, with results put into the units of the first form."""

    kind: str
    name: str

    @property
    def form(self):
        return FORMS[self.kind][self.name]

    @property
    def fit(self):
        return fitted(self.kind, self.name)

    def of(self, terms):
        return fitted(self.kind, self.name, terms)

    def slopes(self, table):
        """A table without the intercept, which takes up the unit."""
        return [row for row in table.to_dicts() if row["term"] != "Intercept"]

    def effects(self, measure, terms=TERMS, **options):
        unit = {"exposure": self.form.unit} if self.form.unit != 1 else {}
        return self.of(terms).effects(measure=measure, **options, **unit)

    def of_many(self, function, terms, **options):
        settings = {name: value for name, value in self.form.settings.items() if name != "memory"}
        return function(self.form.formula(terms), self.form.data, **settings, **options)

    def scored_in_sql(self):
        row = "SELECT 0.3 AS x, 'c' AS g, 1.0 AS z, 1.0 AS t"
        with closing(sqlite3.connect(":memory:")) as database:
            return database.execute(f"SELECT {self.fit.to_sql('sqlite')} FROM ({row})").fetchone()

    def predict(self, fit):
        new = {"x": [0.3, 2.5], "g": ["a", "c"], "z": [0.0, 1.0], "t": [1.0, 1.0]}
        return fit.predict(new, interval="confidence")

    def calibration(self, *new):
        table = self.fit.calibration(*new)
        names = "predicted", "observed", "conf_low", "conf_high"
        return [table["size"] / table["size"].sum(), *(table[n] * self.form.unit for n in names)]

    def means(self, table):
        return [table[name] * self.form.unit for name in ("predicted", "observed", "conf_low")]

    def validated(self, method):
        return self.fit.validate(method, replicates=2)["corrected"]

    def performance(self):
        table = self.fit.performance(self.form.data).to_dicts()
        # Errors of a count or an amount are those of a row, and a deviance has its weight's unit.
        of_rows = ("r2_", "mean_deviance", "rmse", "mae") if self.kind == "rate" else ()
        return [row for row in table if not row["measure"].startswith(of_rows)]

    def decompose(self):
        table = self.slopes(self.of("x + g").decompose(self.fit))
        # Rows with more than one expected event bound the number of people, which pooling loses.
        of_people = ("confounding_conf",) if self.kind == "rate" else ()
        return [[row[name] for name in row if not name.startswith(of_people)] for row in table]

    def compare(self):
        table = om.compare(self.of("x"), self.of("x + g"), self.fit)
        return [np.diff(table["aic"]), np.diff(table["bic"]), table["statistic"], table["p_value"]]

    def select(self):
        paths = [
            om.select(self.of("(x + g + z)^2"), criterion=name).path
            for name in ("aic", "bic", "test")
        ]
        gains = [np.diff(path[name]) for path, name in zip(paths, ("aic", "bic"), strict=False)]
        return [[path["term"].tolist() for path in paths], gains]

    def odds_table(self):
        names = "estimate", "conf_low", "p_value", "crude_estimate", "crude_p_value"
        table = om.odds_table(self.fit)
        return [table[name] for name in names]

    def saved(self):
        with tempfile.TemporaryDirectory() as folder:
            self.fit.save(path := Path(folder) / "model.json")
            loaded = om.load(path)
        return [loaded.bic - loaded.aic, self.predict(loaded)]

    def pool(self):
        """The data, and a copy with other values of a predictor, as two imputations."""
        other = self.form.data.with_columns(x=pl.col("x") ** 1.1)
        return self.slopes(om.pool([self.fit, replace(self.form, data=other).fit()]).table())

    def plot(self, kind, **options):
        """The lines and intervals that are drawn. The dots under a curve are the rows."""
        ax = self.fit.plot(kind, Figure().subplots(), **options)
        lines = [line for line in ax.lines if kind != "curve" or len(line.get_xdata()) > 100]
        assert lines
        scale = {
            "curve": [1, self.form.unit],
            "calibration": self.form.unit,
            "binned": self.form.unit,
        }
        return [
            line.get_xydata() * (scale.get(kind, 1) if line.get_transform() is ax.transData else 1)
            for line in lines
        ]


GLMS = ("binary", "rate", *AMOUNTS)
COUNTS = ("binary", "rate")
ALL = tuple(FORMS)
# For each analysis, the kinds of data that it is for, and its results.
ANALYSES = {
    "table coef se cov": (ALL, lambda c: c.slopes(c.fit.table())),
    "confint": (ALL, lambda c: c.fit.confint(terms="x")),
    "test": (GLMS, lambda c: [c.fit.test("x = 0.3", test) for test in (None, "wald", "score")]),
    "anova": (ALL, lambda c: c.fit.anova()),
    "vif": (GLMS, lambda c: c.fit.vif()),
    "predict extrapolates": (ALL, lambda c: [c.predict(c.fit), c.predict(c.of("ns(x, 3) + g"))]),
    "effects": (
        ALL,
        lambda c: [
            *(c.effects(measure) for measure in ("slope", "difference", "ratio", "prediction")),
            c.effects("prediction", variables="g", by="z", at={"x": [0.5, 2]}),
            c.effects("difference", "x * g + z"),
            c.effects("slope", data=c.form.data),
        ],
    ),
    "contrast": (
        ALL,
        lambda c: [c.of("x * g + z").contrast("g"), c.of("ns(x, 3) + g").contrast("x")],
    ),
    "to_sql": (GLMS, lambda c: c.scored_in_sql()),
    "glm_by": (GLMS, lambda c: c.slopes(c.of_many(om.glm_by, "x + g", by="z").table())),
    "screen": (
        GLMS,
        lambda c: [
            c.of_many(om.screen, "g + z", candidates=["x"])[name]
            for name in ("estimate", "std_error", "p_value")
        ],
    ),
    "estimate": (GLMS, lambda c: c.fit.estimate("g[b] / x", "fieller")),
    "relativities": (
        GLMS,
        lambda c: c.of("qcut(x, 3) + lump(g, n=2)").relativities()["relativity"][1:],
    ),
    "plot:contrast": (ALL, lambda c: c.plot("contrast")),
    "calibration": (GLMS, lambda c: [c.calibration(), c.calibration(c.form.data)]),
    "calibration_curve": (GLMS, lambda c: c.means(c.fit.calibration_curve())),
    "lift plot:lift": (
        GLMS,
        lambda c: [c.means(c.fit.lift(c.form.data, other)) for other in (None, c.of("x"))],
    ),
    "actual_expected plot:actual_expected": (
        GLMS,
        lambda c: [c.of("x").actual_expected(by=["g", "z"])[n] for n in ("ratio", "conf_low")],
    ),
    "lorenz gini plot:lorenz": (GLMS, lambda c: [c.fit.lorenz(), c.fit.gini(against=c.of("x"))]),
    "decision_curve plot:decision": (["binary"], lambda c: c.fit.decision_curve(None, c.of("x"))),
    # The rows of a model of rates are what is resampled.
    "validate": (
        [kind for kind in ALL if kind != "rate"],
        lambda c: [c.validated(method) for method in ("bootstrap", "cv")],
    ),
    "performance": (GLMS, Case.performance),
    "roc": (["binary"], lambda c: c.fit.roc()),
    "classification": (["binary"], lambda c: c.fit.classification(threshold=[0.3, 0.5])),
    "hosmer_lemeshow": (["binary"], lambda c: c.fit.hosmer_lemeshow()),
    "goodness_of_fit": (COUNTS, lambda c: c.fit.goodness_of_fit(replicates=0)),
    "link_test": (GLMS, lambda c: c.fit.link_test()),
    "linearity_test": (GLMS, lambda c: c.fit.linearity_test()),
    "proportional_odds": (["ordinal"], lambda c: c.fit.proportional_odds()),
    "compare aic bic loglik sample_size": (ALL, Case.compare),
    "select": (GLMS, Case.select),
    "odds_table": (["binary"], Case.odds_table),
    "decompose": (COUNTS, Case.decompose),
    "sensitivity": (COUNTS, lambda c: c.fit.sensitivity("x", 0.25, 0.2).table()),
    "sensitivity:binary": (
        COUNTS,
        lambda c: c.fit.sensitivity("z", 1, confounder="binary").table(),
    ),
    "e_value": (COUNTS, lambda c: c.fit.e_value()),
    "pool": (("binary", *AMOUNTS, "ordinal", "multinomial"), Case.pool),
    "save load without_data": (ALL, Case.saved),
    "plot plot:curve": (ALL, lambda c: c.plot("curve")),
    "plot:forest": (ALL, lambda c: c.plot("forest")),
    "plot:effects": (ALL, lambda c: c.plot("effects", measure="ratio")),
    "plot:profile": (COUNTS, lambda c: c.plot("profile", term="x")),
    "plot:calibration": (GLMS, lambda c: c.plot("calibration")),
    "plot:binned": (GLMS, lambda c: c.plot("binned")),
    "plot:roc": (["binary"], lambda c: c.plot("roc")),
}
OF_ROWS = {
    "residuals influence plot:residuals plot:quantile plot:influence": "a value for each row",
    "nobs df_resid df_null df_test df_dispersion separation": "counts or positions of rows",
    "deviance null_deviance r_squared adj_r_squared": "measured from a perfect fit to each row",
    "dispersion theta overdispersion_test": "how much rows vary about their means",
    "with_cov degrees_of_freedom misspecification": "the spread of the rows' or clusters' scores",
    "confint:bootstrap": "resamples the rows",
    "goodness_of_fit:pool=False": "tests the rows as given",
    "impute": "draws a value for each row that lacks one",
    "zero_test": "counts the rows with no events",
    "iterations online_logistic": "a path that starts from, or goes through, each row",
    "check summary to_json explain report": "gather results from both of these lists",
}
NO_ANALYSES = {
    "formula family link names rank aliased status categories": "describe the model",
    "workings settled refits tester columns_named": "for the library's own use",
    "glm glm_arrays multinomial ordinal read": "make the fits that are tested here",
    "loglinear stratified": "add the rows up into a table before anything else",
}


def leaves(value):
    """The numbers and labels in a result."""
    if isinstance(value, om.Table):
        value = value.to_dicts()
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple | np.ndarray):
        return [leaf for part in value for leaf in leaves(part)]
    return [np.nan if value is None else value]


@cache
def results(analysis, kind, name):
    found = leaves(ANALYSES[analysis][1](Case(kind, name)))
    labels = [leaf for leaf in found if isinstance(leaf, str)]
    return labels, np.array([leaf for leaf in found if not isinstance(leaf, str)], float)


@pytest.mark.parametrize(
    ("analysis", "kind", "name"),
    [
        (analysis, kind, name)
        for analysis, (kinds, _) in ANALYSES.items()
        for kind in kinds
        for name in list(FORMS[kind])[1:]
    ],
)
def test_every_form_gives_the_same_answer(analysis, kind, name):
    (labels, found), (wanted_labels, wanted) = (results(analysis, kind, n) for n in (name, "rows"))
    assert labels == wanted_labels
    assert np.isfinite(wanted).any()
    np.testing.assert_allclose(found, wanted, 1e-5, 1e-7)


def test_every_analysis_is_covered_or_has_its_reason():
    public = {name for fit in (om.Fit, OrdinalFit, CategoryFit) for name in dir(fit)}
    public |= {name for name in om.__all__ if name.islower()} | {f"plot:{kind}" for kind in KINDS}
    listed = {name for names in (*ANALYSES, *OF_ROWS, *NO_ANALYSES) for name in names.split()}
    assert {name for name in public - listed if not name.startswith("_")} == set()
