"""Each tool's whole public call, from a frame to coefficients and standard errors.

Every function returns the numeric columns' coefficients and standard errors, which do not depend
on how a tool orders or codes the factors.
"""

import numpy as np


def oddsmith(job, frame):
    import oddsmith as om

    fit = om.glm(job.formula, frame, job.family, job.link, offset=job.offset)
    return fit.coef[job.compared], fit.se[job.compared]


def statsmodels(job, frame):
    import statsmodels.api as sm
    import statsmodels.formula.api as smf

    family = getattr(sm.families, job.family.title())(
        getattr(sm.families.links, job.link.title())()
    )
    fit = smf.glm(job.formula, frame, family=family, offset=_offset(job, frame)).fit()
    names = [name.replace("[", "[T.") for name in job.compared]
    return fit.params[names].to_numpy(), fit.bse[names].to_numpy()


def glum(job, frame):
    from glum import GeneralizedLinearRegressor

    options = {"family": job.family, "link": job.link, "alpha": 0, "drop_first": True}
    if job.interactions:
        model, X = (
            GeneralizedLinearRegressor(formula=job.formula.partition("~")[2], **options),
            frame,
        )
    else:
        model = GeneralizedLinearRegressor(**options)
        X = frame[job.numeric + job.factors].astype(dict.fromkeys(job.factors, "category"))
    y, offset = frame["y"], _offset(job, frame)
    model.fit(X, y, offset=offset)
    se = model.std_errors(X, y, offset=offset, robust=False, expected_information=True)
    places = [list(model.feature_names_).index(name) for name in job.compared]
    return model.coef_[places], se[1:][places]


def sklearn(job, frame):
    """It has no standard errors or offset; a rate with its exposure as weight is the same model."""
    from sklearn import compose, linear_model, preprocessing

    columns = compose.make_column_transformer(
        (preprocessing.StandardScaler(), job.numeric),
        (preprocessing.OneHotEncoder(drop="first"), job.factors),
    )
    options = {"solver": "newton-cholesky", "tol": 1e-8}
    model = {
        "binomial": lambda: linear_model.LogisticRegression(C=np.inf, **options),
        "poisson": lambda: linear_model.PoissonRegressor(alpha=0, **options),
        "gamma": lambda: linear_model.GammaRegressor(alpha=0, **options),
    }[job.family]()
    y, weights = frame["y"].to_numpy(), None
    if job.offset:
        weights = np.exp(_offset(job, frame))
        y = y / weights
    model.fit(columns.fit_transform(frame), y, sample_weight=weights)
    scales = columns.transformers_[0][1].scale_ if job.numeric else 1.0
    return model.coef_.ravel()[: len(job.compared)] / scales, None


def rustystats(job, frame):
    import rustystats as rs

    linear, categorical = {"type": "linear"}, {"type": "categorical"}
    terms = dict.fromkeys(job.numeric, linear) | dict.fromkeys(job.factors, categorical)
    crossed = [{a: terms[a], b: terms[b], "include_main": False} for a, b in job.interactions]
    options = {"family": job.family, "link": job.link, "offset": job.offset}
    fit = rs.glm_dict("y", terms, frame, crossed or None, **options).fit()
    places = [fit.feature_names.index(name.replace("[", "[T.")) for name in job.compared]
    return np.asarray(fit.params)[places], np.asarray(fit.bse())[places]


def _offset(job, frame):
    return frame[job.offset].to_numpy() if job.offset else None
