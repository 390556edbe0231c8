"""After a fork, every call is right, or is refused with advice. None hangs."""

import multiprocessing
import os
import sys
import threading
from functools import cached_property

import dask.dataframe as dd
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from three_groups import COEF, frame, python

import oddsmith as om
from oddsmith.execution import threads

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here"),
    pytest.mark.filterwarnings("ignore:.*fork.*"),
]


def forked(work):
    """What `work` returns in a forked child, or the message of its refusal."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def run():
        try:
            theirs.send(work())
        except Exception as error:
            theirs.send(str(error) if isinstance(error, om.OddsmithError) else error)

    (child := context.Process(target=run)).start()
    try:
        assert ours.poll(30), "the child hung"
        return ours.recv()
    finally:
        child.kill()
        child.join()


def in_polars(dtype):
    rows = pl.from_pandas(frame(2000)).with_columns(pl.col("g").cast(dtype), pl.col("y") == 1)
    gaps = rows.clear(3)
    return pl.concat([rows, gaps, rows], rechunk=False)


FRAMES = {
    "pandas": lambda: frame(4000),
    "text": lambda: in_polars(pl.String),
    "categorical": lambda: in_polars(pl.Categorical),
    "enum": lambda: in_polars(pl.Enum(list("abc"))),
    "integers": lambda: in_polars(pl.String).with_columns(pl.col("y").cast(pl.Int8)),
    "arrow": lambda: pa.concat_tables([pa.table(frame(2000))] * 2),
    "dask": lambda: dd.from_pandas(frame(100), 3),
}


@pytest.fixture(autouse=True)
def polars_has_started():
    pl.read_csv(b"a\n1\n").select(pl.col("a").sum())


@pytest.mark.parametrize("kind", FRAMES)
def test_frames_in_memory_are_fitted(kind):
    data = FRAMES[kind]()

    def work():
        fit = om.glm("y ~ g", data)
        return [*fit.coef.tolist(), fit.predict(data)[0], len(fit.table().to_polars())]

    work()
    np.testing.assert_allclose(forked(work), [*COEF, 0.3, 3], rtol=1e-7)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("memory", [None, "100kB"])
def test_files_and_queries_are_refused(tmp_path, kind, memory):
    rows = pl.from_pandas(frame(200).assign(k=np.arange(6000) % 40))
    getattr(rows, f"write_{kind}")(path := tmp_path / f"d.{kind}")
    file, query = om.read(path, memory=memory), getattr(pl, f"scan_{kind}")(path)
    fit = om.glm("y ~ g", path, memory=memory)
    for work in (
        lambda: om.glm("y ~ g", path),
        lambda: om.glm("y ~ g", file),
        lambda: om.glm("y ~ g", query),
        lambda: om.loglinear("~ y + g", file),
        lambda: file.to_polars(),
        lambda: fit.predict(path),
        lambda: fit.with_cov(cluster="k"),
        lambda: fit.effects(by="k"),
    ):
        assert 'get_context("spawn")' in forked(work)
    np.testing.assert_allclose(forked(lambda: fit.predict({"g": ["b"]})), [0.6])


def test_a_stata_file_is_refused(tmp_path):
    frame().assign(k=np.arange(30) % 10).to_stata(tmp_path / "d.dta")
    fit = om.glm("y ~ g", file := om.read(tmp_path / "d.dta"))
    assert "spawn" in forked(file.cells)
    assert "spawn" in forked(lambda: fit.with_cov(cluster="k"))


SCRIPT = """
import multiprocessing, polars as pl
{before}
def work():
    import oddsmith as om
    try:
        print(om.glm("y ~ g", "d.csv").nobs)
    except om.OddsmithError as error:
        print("spawn" in str(error))
child = multiprocessing.get_context("fork").Process(target=work)
child.start(); child.join(60); child.kill()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows whether Polars has started")
@pytest.mark.parametrize(
    ("before", "printed"), [("import oddsmith", "30"), ("", "30"), ("pl.read_csv('d.csv')", "True")]
)
def test_only_a_polars_that_has_started_is_refused(tmp_path, before, printed):
    frame().to_csv(tmp_path / "d.csv", index=False)
    assert python("-c", SCRIPT.format(before=before), cwd=tmp_path).stdout.strip() == printed


def test_a_fork_in_the_course_of_a_call():
    with threads.computing():
        list(threads.thread_map(abs, range(50)))
        assert forked(lambda: list(threads.thread_map(abs, [-1, -2]))) == [1, 2]


def test_a_fork_while_another_thread_compiles():
    from numba.core.compiler_lock import global_compiler_lock

    from oddsmith.design.encoded import kernels

    has_lock = threading.Event()

    def compile_slowly():
        with global_compiler_lock:
            has_lock.set()
            threading.Event().wait(0.3)

    (thread := threading.Thread(target=compile_slowly)).start()
    has_lock.wait()
    assert forked(lambda: kernels.numba.njit(lambda: 7)()) == 7
    thread.join()


@pytest.mark.skipif(not hasattr(cached_property(abs), "lock"), reason="they have no locks here")
def test_a_fork_while_another_thread_works_out_a_property():
    fit, has_lock, ended = om.glm("y ~ g", frame()), threading.Event(), threading.Event()

    def hold():
        with type(fit._model).null_deviance.lock:
            has_lock.set()
            ended.wait()

    (thread := threading.Thread(target=hold)).start()
    has_lock.wait()
    try:
        null = -2 * (17 * np.log(17 / 30) + 13 * np.log(13 / 30))
        assert forked(lambda: fit.null_deviance) == pytest.approx(null)
    finally:
        ended.set()
        thread.join()


def test_a_dask_client_stays_in_the_parent():
    from distributed import Client

    data = dd.from_pandas(frame(), 2)
    with Client(processes=False, n_workers=1, dashboard_address=None, protocol="inproc://"):
        fit = om.glm("y ~ g", data)
        np.testing.assert_allclose(forked(lambda: om.glm("y ~ g", data).coef.tolist()), COEF)
        assert "spawn" in forked(fit.anova)
