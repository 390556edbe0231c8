"""How every benchmark measures time and prints its results."""

import gc
import time

import oddsmith as om


def best_time(function, seconds=2.0, most=300):
    """The shortest of repeated calls, and the last call's result.

    A call that takes several times the budget is made only twice.
    """
    gc.collect()
    times = []
    while len(times) < most and (len(times) < 3 or sum(times[1:]) < seconds):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
        if len(times) == 2 and min(times) > 2 * seconds:
            break
    return min(times), result


def show(title, rows):
    """Print a list of dicts as a Markdown table."""
    names = dict.fromkeys(name for row in rows for name in row)
    table = om.Table({name: [row.get(name, float("nan")) for row in rows] for name in names}, title)
    print(table.to_markdown(), end="\n\n", flush=True)
