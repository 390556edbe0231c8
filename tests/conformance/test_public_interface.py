"""A fit of any kind shows only what the manual documents, and documents each argument."""

import inspect
import re
from pathlib import Path

import pytest
from kind_examples import REPRESENTATIVES, fitted

import oddsmith as om
from oddsmith.models.registry import KINDS

ROOT = Path(__file__).parents[2]
MANUAL = " ".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
# The names in inline code, and the methods that examples call.
DOCUMENTED = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", MANUAL))))
DOCUMENTED |= set(re.findall(r"\.(\w+)\(", MANUAL))


def public(fit):
    return [name for name in dir(fit) if name[0] != "_"]


def undocumented(function):
    """The arguments that a docstring does not name, or "Returns" if it has them and no result."""
    text, signature = inspect.getdoc(function) or "", inspect.signature(function)
    missing = [name for name in signature.parameters if not re.search(rf"\b{name}\b", text)]
    has_result = signature.return_annotation not in (None, "None")
    if signature.parameters and has_result and "Returns:" not in text:
        missing.append("Returns")
    return missing if text else ["everything"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_shows_only_what_the_manual_documents(kind):
    fit = fitted(REPRESENTATIVES[kind])
    assert isinstance(fit, om.Fit) and fit._model.kind == kind
    assert set(public(fit)) - DOCUMENTED == set()


@pytest.mark.parametrize("kind", KINDS)
def test_methods_document_their_arguments_and_results(kind):
    fit = fitted(REPRESENTATIVES[kind])
    methods = [name for name in public(fit) if inspect.isfunction(getattr(type(fit), name, None))]
    assert {name: found for name in methods if (found := undocumented(getattr(fit, name)))} == {}


@pytest.mark.parametrize(
    "name", ["glm", "multinomial", "ordinal", "load", "select", "compare", "odds_table"]
)
def test_functions_document_their_arguments_and_results(name):
    assert undocumented(getattr(om, name)) == []
