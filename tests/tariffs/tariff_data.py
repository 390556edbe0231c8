"""The policies of tests/reference/tariffs.R, and models of each kind for them."""

import numpy as np
import pandas as pd
from support import fixture

import oddsmith as om

R = fixture("tariffs")
POLICIES = pd.DataFrame(R["data"]).astype({"power": float})
POLICIES["site"] = np.arange(len(POLICIES)) % 12
POLICIES["claimed"] = np.minimum(POLICIES.claims, 1)
POLICIES["grade"] = np.minimum(POLICIES.claims, 2)
RATES = {"family": "poisson", "exposure": "years"}
# The response, any special term, and the keywords.
KINDS = {
    "glm": ("claims", "", RATES),
    "smooth": ("claims", "+ s(age)", RATES),
    "mixed": ("claims", "+ (1 | site)", RATES),
    "absorbed": ("claims", "| site", RATES),
    "matched": ("claimed", "+ strata(site)", {}),
    "penalised": ("claims", "", RATES | {"penalty": "ridge", "strength": 0.01}),
    "gee": ("claims", "", RATES | {"cluster": "site", "correlation": "exchangeable"}),
    "hurdle": ("claims", "", RATES | {"hurdle": "~ power"}),
    "ordinal": ("grade", "", {"family": "ordinal"}),
    "multinomial": ("grade", "", {"family": "multinomial"}),
}


def rates(terms, data=POLICIES, **options):
    return om.glm(f"claims ~ {terms}", data, **RATES | options)


def of_kind(kind, terms, **options):
    response, special, keywords = KINDS[kind]
    return om.glm(f"{response} ~ {terms} {special}", POLICIES, **keywords | options)
