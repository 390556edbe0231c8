"""The kinds of model, and the choice of one from the keywords of a call."""

from collections.abc import Callable, Collection, Mapping
from importlib import import_module
from typing import cast

from oddsmith.core.kind import ModelKind, Option
from oddsmith.errors import OddsmithError, suggest
from oddsmith.families.registry import family_name, resolve_family
from oddsmith.formula.special_terms import DESCRIPTIONS, SpecialTerm

# Each kind's name, and the module that has its `KIND`.
KINDS = {
    "glm": "oddsmith.models.glm.kind",
    "multinomial": "oddsmith.models.multinomial.kind",
    "ordinal": "oddsmith.models.ordinal.kind",
    "excess_zeros": "oddsmith.models.excess_zeros.kind",
    "smooth": "oddsmith.models.smooth.kind",
    "mixed": "oddsmith.models.mixed.kind",
    "absorbed": "oddsmith.models.absorbed.kind",
    "penalised": "oddsmith.models.penalised.kind",
    "matched": "oddsmith.models.matched.kind",
    "gee": "oddsmith.models.gee.kind",
    "loglinear": "oddsmith.models.loglinear.kind",
    "pooled": "oddsmith.models.pooled.kind",
}
# The keywords of a pooled fit, which go with any other kind.
POOLING = frozenset({"impute", "imputations"})


def kind_named(name: str) -> ModelKind:
    """The kind that is registered under a name."""
    return import_module(KINDS[name]).KIND


def all_kinds() -> list[ModelKind]:
    """Every kind, in the registry's order."""
    return list(map(kind_named, KINDS))


def all_options() -> dict[str, Option]:
    """The options of every kind, by name."""
    return {option.name: option for kind in all_kinds() for option in kind.options}


def _as_keyword(name: str, value: str | None = None) -> str:
    return f"{name}=" if value is None else f'{name}="{value}"'


def choose_kind(
    keywords: Mapping[str, object],
    special: Collection[SpecialTerm] = (),
    spell: Callable[..., str] = _as_keyword,
) -> ModelKind:
    """The kind that these keywords of `om.glm`, and a formula's special terms, ask for.

    A keyword that it lacks is refused. `spell(name, value=None)` writes a keyword in an error, as
    the user would type it.
    """
    keywords = {name: value for name, value in keywords.items() if name not in POOLING | {"labels"}}
    glm, family = kind_named("glm"), family_name(keywords.get("family"))
    of_family = kind_named(family) if family in KINDS and kind_named(family).is_family else None
    if kind := _kind_of_terms(special):
        asked_by = " and ".join(DESCRIPTIONS[term] for term in special)
        if of_family:
            raise OddsmithError(f"{spell('family', family)} does not go with {asked_by}.")
    elif of_family:
        kind, asked_by = of_family, spell("family", family)
        for other in all_kinds() if keywords.keys() - kind.keywords - {"family"} else ():
            if kind.name in other.families and (asked := other.selectors & keywords.keys()):
                kind, asked_by = other, spell(min(asked))
    elif keywords.keys() <= glm.keywords:
        return glm  # without importing any other kind
    else:
        kind = next((kind for kind in all_kinds() if kind.selectors & keywords.keys()), glm)
        asked_by = " or ".join(map(spell, sorted(kind.selectors)))
    if (
        family == "tweedie"
        and kind.name not in ("glm", "penalised")
        and set(special) != {"random"}
        and resolve_family(cast(str, keywords["family"])).lacks_power
    ):
        raise OddsmithError(
            f"The Tweedie power is not estimated with {asked_by}. Give it, as in "
            f"{spell('family', 'tweedie(1.5)')}. A fit without that estimates it."
        )
    if not (unused := keywords.keys() - kind.keywords - {"family"}):
        return kind
    name = min(unused)
    owner = next((other for other in all_kinds() if name in other.keywords), None)
    if owner is None:
        known = ["family", "memory", "labels", *all_options()]
        raise OddsmithError(f"Unknown keyword {name!r}. {suggest(name, known, 'keywords')}")
    if kind is not glm:
        raise OddsmithError(f"{spell(name)} does not go with {asked_by}.")
    ways = [spell("family", owner.name)] if owner.is_family else map(spell, sorted(owner.selectors))
    raise OddsmithError(f"{spell(name)} goes with {' or '.join(ways)}.")


def _kind_of_terms(special: Collection[SpecialTerm]) -> ModelKind | None:
    if not special:
        return None
    able = [kind for kind in all_kinds() if set(special) <= set(kind.special_terms)]
    if not able and len(special) > 1:
        first, second, *_ = (DESCRIPTIONS[term] for term in special)
        raise OddsmithError(f"A formula cannot have both {first} and {second}. Remove one.")
    return able[0] if able else None
