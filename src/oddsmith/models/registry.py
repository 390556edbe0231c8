"""The kinds of model, and the choice of one from the keywords of a call."""

from collections.abc import Callable, Mapping
from importlib import import_module

from oddsmith.core.kind import ModelKind, Option
from oddsmith.errors import OddsmithError, suggest
from oddsmith.families.registry import family_name

# Each kind's name, and the module that has its `KIND`.
KINDS = {
    "glm": "oddsmith.models.glm.kind",
    "multinomial": "oddsmith.models.multinomial.kind",
    "ordinal": "oddsmith.models.ordinal.kind",
    "excess_zeros": "oddsmith.models.excess_zeros.kind",
    "loglinear": "oddsmith.models.loglinear.kind",
}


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
    keywords: Mapping[str, object], spell: Callable[..., str] = _as_keyword
) -> ModelKind:
    """The kind that these keywords of `om.glm` ask for. A keyword that it lacks is refused.

    `spell(name, value=None)` writes a keyword in an error, as the user would type it.
    """
    glm, family = kind_named("glm"), family_name(keywords.get("family"))
    if family in KINDS and (kind := kind_named(family)).is_family:
        unused = keywords.keys() - kind.keywords - {"family"}
    elif keywords.keys() <= glm.keywords:
        return glm  # without importing any other kind
    else:
        kind = next((kind for kind in all_kinds() if kind.selectors & keywords.keys()), glm)
        unused = keywords.keys() - kind.keywords
    if not unused:
        return kind
    name = min(unused)
    owner = next((other for other in all_kinds() if name in other.keywords), None)
    if owner is None:
        known = ["family", "memory", *all_options()]
        raise OddsmithError(f"Unknown keyword {name!r}. {suggest(name, known, 'keywords')}")
    relation, other = ("goes with", owner) if kind is glm else ("does not go with", kind)
    ways = [spell("family", other.name)] if other.is_family else map(spell, sorted(other.selectors))
    raise OddsmithError(f"{spell(name)} {relation} {' or '.join(ways)}.")
