"""The scale of a linear predictor: what it measures, and what its coefficients are called."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from oddsmith.families import Family, Link, is_built_in

# Each link and its inverse in symbols, with {0} for the mean.
_FORMULAS = {
    "logit": ("log({0} / (1 − {0}))", "1 / (1 + exp(−η))"),
    "probit": ("Φ⁻¹({0})", "Φ(η)"),
    "cloglog": ("log(−log(1 − {0}))", "1 − exp(−exp(η))"),
    "cauchit": ("tan(π({0} − 1/2))", "1/2 + arctan(η)/π"),
    "log": ("log({0})", "exp(η)"),
    "identity": ("{0}", "η"),
    "inverse": ("1/{0}", "1/η"),
    "inverse_squared": ("1/{0}²", "1/√η"),
    "sqrt": ("√{0}", "η²"),
}


@dataclass(frozen=True)
class Scale:
    """Words for one linear predictor, η. The examples are for a logistic model of `damage`.

    Build one with `Scale.of`, and change what does not suit with `dataclasses.replace`.
    """

    # Together they give the mean at a value of η, and the values that η may take.
    family: Family
    link: Link
    # "damage = 1", and "the probability of damage = 1".
    outcome: str
    subject: str
    # What exp(coefficient) is, if the link makes it anything: "odds ratio".
    ratio: str | None
    # What a comparison by one coefficient is called: the ratio, or such as "risk difference".
    measure: str
    # "p", "log(p / (1 − p))" and "1 / (1 + exp(−η))". The last is empty if η alone gives no mean.
    symbol: str
    formula: str
    inverse: str
    # What η and exp(η) are: "the log odds" and "the odds".
    name: str
    exponentiated: str | None
    # Linear predictors of one part have the same terms and measure, and are reported together.
    # A model with several parts names them, such as "count" and "zero".
    part: str = ""
    # What sets this linear predictor apart within its part: "for rainy rather than sunny".
    qualifier: str = ""
    # What a ratio holds fixed beside the model's variables: "the random effects".
    given: str = ""

    @classmethod
    def of(
        cls,
        family: Family,
        link: Link,
        mean: Literal["probability", "proportion", "count", "mean"],
        outcome: str,
        symbol: str = "",
        part: str = "",
    ) -> Scale:
        """The usual words for a link.

        `mean` is what the inverse link gives, `outcome` what that is of, and `symbol` its letter,
        by default p or μ. `part` is as above.
        """
        is_risk = mean in ("probability", "proportion")
        symbol = symbol or ("p" if is_risk else "μ")
        noun = "the probability" if is_risk else "the mean"
        known = link.name if is_built_in(link) else ""
        formula, inverse = _FORMULAS.get(known, ("g({0})", "g⁻¹(η)"))
        formula = formula.format(symbol)
        name = {"logit": "the log odds", "identity": noun}.get(known, formula)
        exponentiated = {"logit": "the odds", "log": noun, "cloglog": "the cumulative hazard"}
        quantity = "risk" if is_risk else "mean"
        subject = "probability" if mean == "probability" else "mean"
        if mean == "count" and link.is_log:
            quantity = subject = "rate"
        ratio = f"{quantity} ratio" if link.is_log else link.ratio_name
        difference = f"difference on the {link.name} scale"
        return cls(
            family=family,
            link=link,
            outcome=outcome,
            subject=f"the {subject} of {outcome}",
            ratio=ratio,
            measure=ratio or (f"{quantity} difference" if link.is_identity else difference),
            symbol=symbol,
            formula=formula,
            inverse=inverse,
            name=name,
            exponentiated=exponentiated.get(known),
            part=part,
        )
