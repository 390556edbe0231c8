"""LaTeX output compiles with pdfLaTeX, whatever the text."""

import shutil
import subprocess

import pytest

from oddsmith.results.table import Table


def latex(*cells):
    return Table({"level": list(cells)}, cells[0], cells[-1:]).to_latex()


@pytest.mark.parametrize(
    ("written", "wanted"),
    [
        ("age ≥ 65", r"age $\geq$ 65"),
        ("TNF-α", r"TNF-$\alpha$"),
        ("kg/m²", "kg/m$^2$"),
        ("a--b", "a-{}-b"),
        ("e\N{COMBINING ACUTE ACCENT}", "é"),
        ("Wałęsa", r"Wał{\fontencoding{T1}\selectfont\k{e}}sa"),
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
    ],
)
def test_symbols_become_commands(written, wanted):
    assert wanted in latex(written)


def test_another_script_is_kept_with_a_stand_in():
    source = latex("男")
    assert "\n男" in source and "{[U+7537]}" in source.splitlines()[0]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_every_character_compiles(tmp_path):
    codes = [*range(0x530), *range(0x1E00, 0x2300), *range(0x4E00, 0x4E10), 0xFB01, 0x1F600]
    cells = ["".join(map(chr, codes[k : k + 30])) for k in range(0, len(codes), 30)]
    body = latex("[a]", "*", *cells, r"\end{document} ^^5c $ %")
    source = f"\\documentclass{{article}}\\begin{{document}}\n{body}\n\\end{{document}}"
    (tmp_path / "table.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", "table.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert result.returncode == 0, result.stdout[-600:]
