"""Time fits to files too large to load, and measure their memory and passes.

    python benchmarks/streaming.py [MILLIONS ...] [--formats parquet csv lazy] [--folder DIR]

A bare read goes through the file with Polars and does nothing with it. Each measurement has a
process of its own. Fifty million rows need 4 GB of disk as Parquet and 9 GB as CSV, and the fit
in memory that they are compared with needs 10 GB.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
from timing import best_time, show

import oddsmith as om
from oddsmith.execution import local

FORMULA = "y ~ ."


def write(path, millions):
    import pyarrow.parquet as pq

    with path.open("wb") as file:
        writer = None
        for k in range(millions):
            rng = np.random.default_rng(k)
            x = rng.standard_normal((9, 1_000_000))
            y = rng.random(x.shape[1]) < 1 / (1 + np.exp(1 - np.linspace(-0.5, 0.5, 9) @ x))
            frame = pl.DataFrame({"y": y.astype(np.int8), **{f"x{j}": x[j] for j in range(9)}})
            if path.suffix == ".csv":
                frame.write_csv(file, include_header=not k)
            else:
                writer = writer or pq.ParquetWriter(file, frame.to_arrow().schema)
                writer.write_table(frame.to_arrow())
        if writer:
            writer.close()


def scan(path):
    return pl.scan_csv(path) if path.suffix == ".csv" else pl.scan_parquet(path)


def bare_read(path):
    return best_time(lambda: sum(map(len, scan(path).collect_batches())), 1, 3)[0]


def warm_up(path):
    """Imports are no part of the fit."""
    str(om.glm(FORMULA, scan(path).head(100_000).collect()))


def in_memory(path):
    frame = scan(path).collect()

    def fitted():
        str(fit := om.glm(FORMULA, frame))
        return np.append(fit.coef, fit.se)

    return best_time(fitted, 1, 3)


def streamed(path, lazily):
    warm_up(path)
    passes, begin = [], local.begin_pass
    local.begin_pass = lambda n_rows: passes.append(n_rows) or begin(n_rows)
    start = time.perf_counter()
    fit = om.glm(FORMULA, scan(path) if lazily else path)
    str(fit)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return time.perf_counter() - start, np.append(fit.coef, fit.se), len(passes), peak


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("millions", nargs="*", type=int, default=[5, 50])
    parser.add_argument("--formats", nargs="+", default=["parquet", "lazy", "csv"])
    parser.add_argument("--folder", help="Keep the files here, and use any that are there.")
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        for millions in options.millions:
            whole = None
            for form in options.formats:
                name = f"d{millions}.{'csv' if form == 'csv' else 'parquet'}"
                if not (path := Path(options.folder or scratch) / name).exists():
                    apart(write, path, millions)
                fitting, wanted = whole = whole or apart(in_memory, path)
                reading = apart(bare_read, path)
                seconds, found, passes, peak = apart(streamed, path, form == "lazy")
                rows.append(
                    {
                        "million rows": millions,
                        "source": form,
                        "seconds": seconds,
                        "peak MB": round(peak),
                        "passes": passes,
                        "bare read": reading,
                        "fit in memory": fitting,
                        "over reads + fit": seconds / (passes * reading + fitting),
                        "difference": np.abs(found - wanted).max(),
                    }
                )
    show("Streamed fits of 10 columns, with the summary", rows)


if __name__ == "__main__":
    main()
