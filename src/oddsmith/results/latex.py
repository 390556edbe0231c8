"""Any text as LaTeX that needs no package, and that pdfLaTeX compiles."""

import re
import unicodedata

from oddsmith.results.text import plain


def _table(pairs: str, template: str) -> dict[str, str]:
    """From words such as "αalpha": a character, and what goes in the template for it."""
    return {pair[0]: template.format(pair[1:]) for pair in pairs.split()}


_COMMANDS = """
    αalpha βbeta γgamma δdelta εvarepsilon ϵepsilon ζzeta ηeta θtheta ϑvartheta ιiota κkappa
    λlambda μmu νnu ξxi πpi ρrho ςvarsigma σsigma τtau υupsilon φphi ϕphi χchi ψpsi ωomega
    ΓGamma ΔDelta ∆Delta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega
    ≤leq ⩽leq ≦leq ≥geq ⩾geq ≧geq ≠neq ≈approx ≃simeq ≅cong ≡equiv ∼sim ∝propto ≪ll ≫gg ±pm ∓mp
    ×times ÷div ·cdot ⋅cdot ∗ast ∘circ ∞infty √surd ∑sum ∏prod ∫int ∂partial ∇nabla ∅emptyset
    ∈in ∉notin ⊂subset ⊃supset ⊆subseteq ⊇supseteq ∩cap ∪cup ∧wedge ∨vee ∀forall ∃exists ⊥perp
    ∥parallel ∣mid ℓell …ldots →rightarrow ←leftarrow ↑uparrow ↓downarrow ↔leftrightarrow
    ⇒Rightarrow ⇐Leftarrow ⇔Leftrightarrow
"""
# The default font encoding, OT1, lacks these.
_IN_T1 = r"""
    «guillemotleft »guillemotright ‹guilsinglleft ›guilsinglright ‚quotesinglbase „quotedblbase
    ÐDH ðdh ÞTH þth ĐDJ đdj ŊNG ŋng Ąk{A} ąk{a} Ęk{E} ęk{e} Įk{I} įk{i} Ųk{U} ųk{u} Ǫk{O} ǫk{o}
    ˛k{}
"""
_ESCAPES = str.maketrans(
    _table(_COMMANDS, "$\\{}$")
    | _table(_IN_T1, "{{\\fontencoding{{T1}}\\selectfont\\{}}}")
    | _table("ΑA ΒB ΕE ΖZ ΗH ΙI ΚK ΜM ΝN ΟO ΡP ΤT ΧX οo", "{}")
    | _table("⁰0 ¹1 ²2 ³3 ⁴4 ⁵5 ⁶6 ⁷7 ⁸8 ⁹9 ⁺+ ⁻- ⁿn", "$^{}$")
    | _table("₀0 ₁1 ₂2 ₃3 ₄4 ₅5 ₆6 ₇7 ₈8 ₉9 ₊+ ₋- ₖk ᵢi ⱼj", "$_{}$")
    | _table("−- ′' ″''", "${}$")
    | _table("\\backslash ~asciitilde ^asciicircum <less >greater |bar `asciigrave", "\\text{}{{}}")
    | {character: "\\" + character for character in "&%$#_{}"}
    # After `\\`, a bare bracket or star would be read as its argument.
    | {"[": "{[}", "*": "{*}", '"': r"\texttt{\char34}"}
)
# Beyond Latin-1 and common punctuation, what pdfLaTeX knows depends on its packages.
_UNCERTAIN = re.compile("[^\x00-\xff–—‘’“”†‡•€]")


def escape(words: str) -> str:
    """Text that prints as it was written."""
    escaped = unicodedata.normalize("NFC", plain(words)).translate(_ESCAPES)
    return re.sub(r"([-'])(?=\1)", r"\1{}", escaped)  # which would be joined into one sign


def with_fallbacks(source: str) -> str:
    """Begin with a stand-in for each character that may have no font, as in Chinese or Russian.

    pdfLaTeX would stop at those. XeLaTeX, LuaLaTeX and a document with the font ignore them.
    """
    lines = (
        rf"\expandafter\providecommand\csname u8:\detokenize{{{character}}}\endcsname"
        f"{{[U+{ord(character):04X}]}}\n"
        for character in dict.fromkeys(_UNCERTAIN.findall(source))
    )
    return "".join(lines) + source
