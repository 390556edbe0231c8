"""Penalised models as a kind of model."""

from oddsmith.core.kind import ModelKind, Option

KIND = ModelKind(
    name="penalised",
    function="oddsmith.models.penalised.fitting:fit_penalised",
    model_class="oddsmith.models.penalised.model:PenalisedModel",
    fit_class="oddsmith.models.penalised.fit:PenalisedFit",
    options=(
        Option("penalty", str, "NAME", "lasso, ridge, elastic_net or group_lasso.", selects=True),
        Option("strength", list, "S,...", "Of the penalty. The default is a path of 100."),
        Option("l1_ratio", float, "SHARE", "The lasso's share of an elastic net."),
        Option("choose", str, "cv|cv_1se|bic", "How to choose the penalty's strength."),
        Option("folds", str, "N|COLUMN", "For cross-validation; the default is 10."),
        Option("fold_seed", int, "N", "The same seed gives the same folds."),
        Option("unpenalised", list, "TERM,...", "Terms that the penalty leaves free."),
        Option("standardize", bool, "", "Scale the columns for the penalty, as is the default."),
    ),
    shared_options=(
        *("family", "link", "event", "trials", "weights", "frequency", "offset", "exposure"),
        *("prevalence", "cluster"),
    ),
    takes_matrix=True,
    families=("multinomial",),
)
