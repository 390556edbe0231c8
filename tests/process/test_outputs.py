"""No output replaces the data or is left half written, and a failed write is said plainly."""

import os
import signal

import polars as pl
import pytest
import typer.core
from three_groups import assert_right, frame, python

import oddsmith as om

posix = pytest.mark.skipif(os.name != "posix", reason="it needs signals, links or devices")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame().to_csv("d.csv", index=False)
    before = (tmp_path / "d.csv").read_bytes()
    yield
    assert (tmp_path / "d.csv").read_bytes() == before


@pytest.mark.parametrize("method", ["save", "report"])
def test_no_source_of_a_fit_is_written_over(method):
    sources = "d.csv", "*.csv", om.read("d.csv"), pl.scan_csv("d.csv"), pl.read_csv("d.csv")
    fits = [om.glm("y ~ g", data) for data in sources] + [om.multinomial("g ~ y", "d.csv")]
    for fit in fits:
        with pytest.raises(om.OddsmithError, match="would replace"):
            getattr(fit, method)("d.csv")


@posix
def test_the_data_are_known_under_any_name_and_from_any_folder(tmp_path):
    os.link("d.csv", "rows")
    fit = om.glm("y ~ g", "rows")
    os.mkdir("other")
    os.chdir("other")
    os.symlink("../rows", "model.json")
    for name in ("../rows", "model.json"):
        with pytest.raises(om.ModelFileError, match="would replace an input"):
            fit.save(name)


@pytest.mark.parametrize("name", ["model.json", "model.txt"])
def test_a_saved_model_may_be_replaced(name):
    for formula in ("y ~ 1", "y ~ g"):
        om.glm(formula, "d.csv").save(name)
    assert_right(om.load(name))


@posix
def test_no_command_writes_over_its_data(run):
    os.symlink("d.csv", "d.png")
    run("fit", "d.csv", "y ~ g", "--save", "m.json")
    for arguments in (
        ("fit", "d.csv", "y ~ g", "--save", "./d.csv"),
        ("predict", "m.json", "*.csv", "-o", "d.csv"),
        ("predict", "m.json", "d.csv", "-o", "m.json"),
        ("report", "d.csv", "y ~ g", "-o", "d.csv"),
        ("plot", "d.csv", "y ~ g", "-o", "d.png"),
        ("table", "d.csv", "~ y + g", "--plot", "d.png"),
    ):
        assert "would replace" in run(*arguments, status=1).err
    with open("d.csv") as rows:
        done = python("-m", "oddsmith", "predict", "m.json", "-", "-o", "d.csv", stdin=rows)
    assert "would replace" in done.stderr


TERMINATED = """
import os, signal
from oddsmith.results.files import write_whole
def pieces():
    yield b"new" * 100_000
    os.kill(os.getpid(), signal.{})
    yield b"more"
write_whole("d.csv", pieces())
"""


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_partial_file(name):
    code = f"import signal; signal.signal(signal.{name}, signal.SIG_DFL)" + TERMINATED.format(name)
    assert python("-c", code).returncode == -getattr(signal, name)
    assert os.listdir() == ["d.csv"]


@pytest.mark.parametrize("handler", [signal.SIG_DFL, print])
def test_saving_leaves_signal_handlers_as_found(handler):
    before = signal.signal(signal.SIGTERM, handler)
    om.glm("y ~ g", "d.csv").save("model.json")
    assert signal.signal(signal.SIGTERM, before) == handler


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no full device here")
@pytest.mark.parametrize("arguments", [("fit", "d.csv", "y ~ g"), ("--version",), ("fit", "-h")])
def test_a_full_disk_gives_one_line(arguments):
    with open("/dev/full", "w") as full:
        done = python("-m", "oddsmith", *arguments, stdout=full)
    assert (done.returncode, done.stderr) == (
        1,
        "Error: Cannot write the output: No space left on device.\n",
    )


@posix
def test_a_disk_that_fills_is_noticed_with_unbuffered_output():
    code = (
        "import resource; from oddsmith.cli import main;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); main()"
    )
    with open("out", "w") as out:
        done = python("-uBc", code, "fit", "d.csv", "y ~ g", stdout=out)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: Cannot write the output")


@posix
@pytest.mark.parametrize("arguments", [("fit", "d.csv", "y ~ g"), ("--version",)])
def test_a_closed_pipe_ends_the_command_quietly(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    done = python("-m", "oddsmith", *arguments, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")


@pytest.mark.parametrize("stream", ["stdin", "stdout"])
def test_a_closed_stream_is_named(run, monkeypatch, stream):
    with monkeypatch.context() as patch:
        patch.setattr(f"sys.{stream}", None)
        assert "is closed" in run("fit", "-", "y ~ g", status=1).err


def test_patterns_are_not_expanded_on_windows(run, monkeypatch):
    class Windows:
        name = "nt"

        def __getattr__(self, name):
            return getattr(os, name)

    frame().to_csv("e.csv", index=False)
    monkeypatch.setattr(typer.core, "os", Windows())
    assert "60 used" in run("fit", "*.csv", "y ~ g").out
