import numpy as np
import pytest
from support import assert_close
from table_cases import R, fit_of

import oddsmith as om

MODELS = [(name, case) for name, cases in R["models"].items() for case in cases]


def generating_class(case):
    return "".join(f"[{' '.join(margin)}]" for margin in case["margins"])


@pytest.mark.parametrize(("name", "case"), MODELS)
def test_models(name, case, storage):
    fit = fit_of(name, generating_class(case))
    assert fit.df_resid == case["df"]
    assert_close(
        [fit.deviance, fit.pearson, fit.aic], [case[k] for k in ("deviance", "pearson", "aic")]
    )
    assert_close(fit.fitted.ravel(), case["fitted"])
    assert_close(fit["adjusted_residual"], case["adjusted"], atol=1e-6)
    found = fit.parameters()
    assert dict(zip(found["term"], found["estimate"], strict=True)) == pytest.approx(
        case["lambdas"], abs=1e-7
    )
    # R has no coefficient for a last level, and orders its terms in another way.
    last = [f"{variable}[{levels[-1]}]" for variable, levels in fit.levels.items()]
    free = [not set(term.split(":")) & set(last) for term in found["term"]]
    assert_close(np.sort(found["std_error"][free]), sorted(case["lambda_errors"]), 1e-5)


@pytest.mark.parametrize("name", ["berkeley", "hair"])
def test_all_models_of_three_variables(name):
    table = fit_of(name, "~ .").compare_all()
    assert_close(table["deviance"], [*(case["deviance"] for case in R["models"][name]), 0])
    assert table["df_resid"].tolist() == [*(case["df"] for case in R["models"][name]), 0]
    assert table["structure"].tolist() == [
        "mutual independence",
        *["joint independence"] * 3,
        *["conditional independence"] * 3,
        "homogeneous association",
        "saturated",
    ]


def test_all_models_of_four_variables():
    assert len(set(fit_of("housing", "~ .").compare_all()["model"])) == 114


@pytest.mark.parametrize("table", [R["tables"]["titanic"] | {"models": R["titanic"]}, *R["random"]])
def test_sampling_zeros(table):
    for case in table["models"]:
        fit = fit_of(table, case["formula"].removeprefix("Freq"))
        whole = fit.poisson
        assert (fit.status, fit.df_resid, fit.rank) == (whole.status, whole.df_resid, whole.rank)
        assert_close([fit.aic, *fit.fitted.ravel()], [whole.aic, *whole.predict()], atol=1e-6)
        assert (fit.df_resid, np.sum(fit.fitted == 0)) == (case["df"], case["zeros"])
        assert_close([fit.deviance, fit.pearson], [case["deviance"], case["pearson"]], atol=1e-6)
        assert (
            (fit.status == "separated")
            == ("to zero" in " ".join(str(fit).split()))
            == (case["zeros"] > 0)
        )


def test_zeros_in_no_margin_can_still_cost_a_degree_of_freedom():
    # Haberman's table, which homogeneous association fits exactly.
    fit = om.loglinear("[AB][AC][BC]", np.array([0, 5, 6, 7, 8, 9, 4, 0]).reshape(2, 2, 2))
    assert (fit.status, fit.df_resid, fit.deviance) == ("separated", 0, 0)
    assert np.isnan(fit.p_value)


DIAGONAL = [{"origin": k, "destination": k} for k in range(1, 9)]


@pytest.mark.parametrize("structural", ["origin == destination", DIAGONAL])
def test_structural_zeros(structural):
    fit, case = fit_of("status", "[O][D]", structural=structural), R["ordered"]["quasi"]
    assert (fit.structure, fit.df_resid) == ("quasi-independence", case["df"])
    assert_close(fit.deviance, case["deviance"])
    assert_close(np.nan_to_num(fit.fitted).ravel(), case["fitted"])
    assert "1,093 observations, now left out" in str(fit)


@pytest.mark.parametrize(
    ("name", "scores", "structural"),
    [
        ("uniform", None, None),
        ("scored", {"origin": np.arange(1, 9) ** 2}, None),
        ("off_diagonal", None, DIAGONAL),
    ],
)
def test_linear_by_linear(name, scores, structural):
    fit = fit_of("status", "[O][D]", structural=structural).linear_by_linear(
        "destination", "origin", scores
    )
    case, term = R["ordered"][name], "origin by destination"
    assert_close(
        [fit.coef[term], fit.se[term], fit.deviance], [*case["estimate"], case["deviance"]]
    )
    assert (fit.df_resid, fit.anova()["df"].tolist()) == (case["df"], [1])
    if scores is None:
        assert_close(
            fit.odds_ratios("origin", "destination")["estimate"], [np.exp(case["estimate"][0])] * 49
        )


def test_logit_and_conditional_odds_ratio():
    fit, case = fit_of("berkeley", "[AG][AD][GD]"), R["logits"]["berkeley"]
    logit = fit.logit("Admit", event="Admitted")
    assert (logit.formula, logit.agrees, logit.loglinear) == ("Admit ~ Gender + Dept", True, fit)
    assert_close([logit["estimate"], logit["std_error"]], [case["estimate"], case["std_error"]])
    (ratio,) = fit.odds_ratios("Admit", "Gender").to_dicts()
    assert (ratio["Admit"], ratio["Gender"]) == ("Rejected vs Admitted", "Female vs Male")
    assert_close(
        [-np.log(ratio["estimate"]), ratio["std_error"]],
        [case["estimate"][1], case["std_error"][1]],
    )


def test_baseline_category_logits():
    logit = fit_of("housing", "[SI][ST][SC]").logit("Sat")
    assert logit.loglinear.formula == "[Sat Infl][Sat Type][Sat Cont][Infl Type Cont]"
    assert (logit.agrees, logit["term"][7]) == (True, "High:Intercept")
    assert_close(logit["estimate"], np.ravel(R["logits"]["housing"]), atol=1e-5)


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_selection(criterion):
    chosen = om.select(fit_of("housing", "~ .^4"), direction="backward", criterion=criterion)
    assert chosen.fit.df_resid == R["chosen"][criterion]["df"]
    assert_close(chosen.fit.deviance, R["chosen"][criterion]["deviance"])
    assert_close(chosen.path[criterion][-1], getattr(chosen.fit, criterion))
    assert fit_of("housing", chosen.formula).deviance == pytest.approx(chosen.fit.deviance)
