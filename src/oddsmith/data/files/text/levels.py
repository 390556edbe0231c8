"""Text cells as the levels of a factor."""

import unicodedata

import numpy as np
import polars as pl

from oddsmith.data.columns import OBVIOUS_PAIRS, Factor, fold_label
from oddsmith.data.conversion import from_text
from oddsmith.data.files.options import option
from oddsmith.data.files.text.grid import AmbiguousCell

_OBVIOUS = {word for pair in OBVIOUS_PAIRS for word in pair}


def as_factor(cells: pl.Series, case: str | None, strict: bool = True) -> Factor:
    """Trimmed cells as a factor. Merged spellings take the name of the commonest.

    Unless `strict`, spellings that `case` does not settle stay apart.
    """
    factor = from_text(cells)
    # An accented letter has two encodings that look the same.
    levels = [unicodedata.normalize("NFC", level) for level in factor.levels]
    keys = levels if case == "keep" else list(map(fold_label, levels))
    if len(set(keys)) == len(keys) and tuple(levels) == factor.levels:
        return factor

    counts = np.bincount(factor.codes[factor.codes >= 0], minlength=len(levels))
    commonest: dict[str, str] = {}
    for i in np.argsort(-counts, kind="stable"):
        usual = commonest.setdefault(keys[i], levels[i])
        if case == "merge" or keys[i] in _OBVIOUS:
            levels[i] = usual
        elif levels[i] != usual and strict:
            is_case = levels[i].casefold() == usual.casefold()
            how = "letter case" if is_case else "the form of its characters"
            raise AmbiguousCell(
                factor.levels[i],
                f"which differs only in {how} from {usual!r} in other rows. Make them one "
                f"level with {option('case', 'merge')}; or two with {option('case', 'keep')}.",
            )
    return Factor(factor.codes, tuple(levels)).sorted()
