"""Every command either works for a kind of model, or refuses with a reason."""

import json

import numpy as np
import pytest
import typer
from fit_calls import for_each
from kind_examples import EXAMPLES, REPRESENTATIVES, data, every_kind, fitted

from oddsmith.cli import application, main

OF_MIXED_MODELS = "variance-components", "random-effects", "marginal-ratios"
OF_PREDICTIONS = "lift", "lorenz", "gini", "actual-expected", "decision-curve"
# What each command that fits a model takes after its data and formula.
ARGUMENTS = {
    **{command: [] for command in ("fit", "anova", "confint", "effects", "explain")},
    **{command: [] for command in ("check", "select", "odds-table")},
    "test": ["g"],
    "sensitivity": ["{coefficient}", "--u-strength", "0.1"],
    "e-value": [],
    "misspecification": ["--replicates", "0"],
    "decompose": ["{smaller}"],
    "validate": ["--replicates", "2"],
    "contrast": ["g"],
    "estimate": ["2 * {coefficient}"],
    "smooths": [],
    "glm-by": ["--by", "h"],
    "screen": ["--candidate", "h"],
    "relativities": [],
    "path": [],
    "selection-frequencies": ["--replicates", "4"],
    "fixed-effects": [],
    "working-correlation": [],
    **{command: [] for command in (*OF_MIXED_MODELS, *OF_PREDICTIONS)},
    "compare": ["{smaller}"],
    "plot": ["--output", "plot.svg"],
    "report": ["--output", "report.html"],
}
MAY_REFUSE = {"check", "smooths", "select", "odds-table", "fixed-effects", "working-correlation"}
MAY_REFUSE |= {"contrast", "estimate", "path", "selection-frequencies"}
MAY_REFUSE |= {*OF_MIXED_MODELS, *OF_PREDICTIONS, "validate"}
MAY_REFUSE |= {"sensitivity", "e-value", "misspecification", "decompose"}
MAY_REFUSE |= {"glm-by", "screen"}
OTHER_COMMANDS = {"predict", "sql", "impute", "table", "online", "least-false", "simulate", "study"}


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command beside data.csv, and give its exit status, output and errors."""
    monkeypatch.chdir(tmp_path)
    data().write_csv("data.csv")

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["oddsmith", *arguments])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capsys.readouterr()

    return run


def test_no_command_is_overlooked(command):
    command("--help")  # which registers them all
    assert set(typer.main.get_command(application.app).commands) == {*ARGUMENTS, *OTHER_COMMANDS}


@pytest.mark.parametrize("name", sorted(set(REPRESENTATIVES.values()) - {"loglinear"}))
def test_each_command_works_or_refuses_with_a_reason(name, command, tmp_path):
    example = EXAMPLES[name]
    options = [f"--{key.replace('_', '-')}={value}" for key, value in example.options.items()]

    def check(verb):
        own = [
            argument.format(smaller=example.smaller, coefficient=fitted(name).names[1])
            for argument in ARGUMENTS[verb]
        ]
        status, output, errors = command(verb, "data.csv", example.formula, *own, *options)
        if status == 0:
            assert (tmp_path / own[1]).stat().st_size if "--output" in own else output.strip()
        else:
            assert verb in MAY_REFUSE.union(example.refuses) and "Usage:" not in errors, errors
            assert len(errors.split()) >= 6 or (verb == "check" and "Problem:" in output)

    for_each(ARGUMENTS, check)
    _, output, _ = command("fit", "data.csv", example.formula, *options, "--format", "json")
    assert json.loads(output)["deviance"] == pytest.approx(fitted(name).deviance)
    assert "<img" in (tmp_path / "report.html").read_text("utf-8")


def test_a_loglinear_model_has_its_own_command_and_the_report(command, tmp_path):
    _, output, _ = command("table", "data.csv", EXAMPLES["loglinear"].formula, "--format", "json")
    assert json.loads(output)["deviance"] == pytest.approx(fitted("loglinear").deviance)
    fitted("loglinear").report("report.html")
    assert "<img" in (tmp_path / "report.html").read_text("utf-8")


@every_kind
def test_the_command_predicts_from_a_saved_model(name, command):
    fitted(name).save("model.json")
    status, output, errors = command("predict", "model.json", "data.csv", "--format", "json")
    assert status == 0, errors
    first = [value for value in json.loads(output)[0].values() if isinstance(value, float)]
    for wanted in np.ravel(fitted(name).predict(data()[:1])):
        assert pytest.approx(wanted) in first
