"""Numbers as people read them, and users' text escaped for each format."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

# What a spreadsheet would run, unless it is only a number.
FORMULA = r"^(?:\s*[=+@-]|[\t\r])"
SIGNED_NUMBER = r"\s*[+-][\d.,]+(?:[eE][+-]?\d+)?\s*"


def number(value: float, digits: int = 4) -> str:
    """A number to so many significant digits, with an exponent only when it is extreme."""
    if not math.isfinite(value):
        return {"inf": "+inf", "-inf": "-inf"}.get(str(value), "NaN")
    if value == 0:
        return "0"
    scientific = f"{value:.{digits - 1}e}"
    exponent = int(scientific.partition("e")[2])
    return f"{value:.{max(0, digits - 1 - exponent)}f}" if -4 <= exponent < 9 else scientific


def degrees(df: float) -> str:
    """Degrees of freedom, which need not be whole."""
    return f"{df:,.1f}".removesuffix(".0")


def p_value(value: float) -> str:
    """A p-value to three significant digits."""
    if value < 1e-300:
        return "<1e-300"
    return f"{value:.2e}" if value < 0.001 else number(value, 3)


def p_clause(value: float) -> str:
    """'p = 0.024' or 'p < 0.001'."""
    return "p < 0.001" if value < 0.001 else f"p = {number(value, 2 if value > 0.06 else 3)}"


def estimate_and_limits(values: Sequence[float], null: float) -> list[str]:
    """Three digits of each, or more until they differ from one another and from no effect."""
    distinct = {value for value in (*values, null) if math.isfinite(value)}
    digits = next(
        (d for d in range(3, 9) if len({number(v, d) for v in distinct}) == len(distinct)), 3
    )
    return [number(value, digits).replace("+inf", "inf").replace("inf", "∞") for value in values]


def with_interval(values: Sequence[float], null: float = 0.0, kind: str = "") -> str:
    """An estimate and its limits as '0.806 (0.717 to 0.886)', or as much of that as is known."""
    (estimate, low, high), (middle, *ends) = values, estimate_and_limits(values, null)
    if math.isnan(estimate):
        return ""
    if math.isnan(low) and math.isnan(high):
        return middle
    named = f"{kind} interval " if kind else ""
    return f"{middle} ({named}{' to '.join(ends).replace('NaN', 'unknown')})"


def count(n: float, noun: str) -> str:
    """'1 row' or '2,500 rows'."""
    return f"{n:,.0f} {noun}{'' if n == 1 else 's'}"


def figure(value: float, digits: int = 4) -> str:
    """A number in a sentence."""
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    shown = number(value, digits)
    if "." in shown and "e" not in shown:
        shown = shown.rstrip("0").rstrip(".")
    return f"−{shown[1:]}" if value < 0 else shown


def series(items: Iterable[str], most: int = 8) -> str:
    """'a, b and c', cutting a long list short."""
    *others, last = listed = list(items)
    if len(listed) > most + 1:
        others, last = listed[:most], f"{len(listed) - most:,} more"
    return f"{', '.join(others)} and {last}" if others else last


def signed_sum(parts: Iterable[tuple[float, str]], digits: int = 4) -> str:
    """Multiples of names, as in '2 − 0.5·x'. A NaN is written as a question mark."""
    written = ""
    for value, name in parts:
        size = "?" if math.isnan(value) else figure(abs(value), digits)
        product = name if name and abs(value) == 1 else f"{size}·{name}" if name else size
        written += (" − " if value < 0 else " + ") + product
    return ("−" * written.startswith(" −") + written[3:]) or "0"


def rows(total: int, first: Sequence[int]) -> str:
    """'12 rows (1, 4, …)', from the zero-based positions of the first few."""
    numbers = ", ".join(str(position + 1) for position in first)
    return f"{count(total, 'row')} ({numbers}{', …' * (total > len(first))})"


def capitalised(words: str) -> str:
    """With a capital first, and the other letters as they were."""
    return words[:1].upper() + words[1:]


def plain(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def width(text: str) -> int:
    """The columns that text takes in a terminal."""
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))


def markdown(text: str) -> str:
    """Text for Markdown."""
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", plain(text))


def spreadsheet(text: str) -> str:
    """Text for a CSV cell, which a spreadsheet must not take for a formula."""
    is_formula = re.match(FORMULA, text) and not re.fullmatch(SIGNED_NUMBER, text)
    return "'" + text if is_formula else text


def to_json(value: object) -> str:
    """Strict JSON, indented."""
    return json.dumps(strict_json(value), indent=2, ensure_ascii=False)


def strict_json(value: object) -> object:
    """A value for JSON, which has no NaN or infinity: null, "inf" and "-inf" stand for them."""
    if isinstance(value, dict):
        return {key: strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
