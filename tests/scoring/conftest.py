"""Real databases, each as a function from rows and an expression to its value in each row."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

TYPES = {pl.Float64: "FLOAT8", pl.Float32: "REAL", pl.Int64: "BIGINT", pl.Boolean: "BOOLEAN"}
TYPES |= {pl.Date: "DATE", pl.Datetime: "TIMESTAMP"}


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def load(self, rows):
        rows, run = rows.with_row_index("position"), self.connection.execute
        run("DROP TABLE IF EXISTS policies")
        if self.dialect == "duckdb":
            self.connection.register("given", rows.to_arrow())
            run("CREATE TABLE policies AS SELECT * FROM given")
            return
        rows = rows.cast({"position": pl.Int64})
        names = ('"' + name.replace('"', '""') + '"' for name in rows.columns)
        types = (TYPES.get(dtype.base_type(), "TEXT") for dtype in rows.dtypes)
        run(f"CREATE TABLE policies ({', '.join(map('{} {}'.format, names, types))})")
        if self.dialect == "sqlite":
            rows = rows.with_columns(pl.col(pl.Date, pl.Datetime).cast(pl.String))
        marks = ", ".join(["?" if self.dialect == "sqlite" else "%s"] * rows.width)
        self.connection.cursor().executemany(f"INSERT INTO policies VALUES ({marks})", rows.rows())

    def values(self, expression):
        query = f"SELECT {expression} FROM policies ORDER BY position"
        return [value for (value,) in self.connection.execute(query).fetchall()]


@pytest.fixture(scope="session")
def postgresql():
    """A server of its own, on a socket in a temporary folder."""
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    if not (initdb := next(filter(None, found), None)):
        pytest.skip("PostgreSQL is not installed")
    import psycopg

    # It refuses to run as root.
    user = {"user": "nobody"} if os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, "nobody")
        options = {"check": True, "stdout": subprocess.DEVNULL, "cwd": folder, **user}
        settings = ["-U", "test", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"]
        subprocess.run([initdb, "-D", "data", *settings], **options)
        control = [Path(initdb).resolve().with_name("pg_ctl"), "-D", "data", "-l", "log"]
        listening = f"-c listen_addresses= -k {folder} -c fsync=off -c jit=off"
        subprocess.run([*control, "-o", listening, "start"], **options)
        try:
            with psycopg.connect(host=folder, user="test", dbname="postgres", autocommit=True) as c:
                yield c
        finally:
            subprocess.run([*control, "-m", "immediate", "stop"], **options)


@pytest.fixture(scope="session", params=["sqlite", "duckdb", "postgresql"])
def database(request):
    if request.param == "postgresql":
        yield Database("postgresql", request.getfixturevalue("postgresql"))
        return
    import duckdb

    library = sqlite3 if request.param == "sqlite" else duckdb
    with closing(library.connect(":memory:")) as connection:
        yield Database(request.param, connection)
