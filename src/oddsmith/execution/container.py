"""The limits that Linux control groups put on this process, as in Docker, Kubernetes or Slurm.

The usual counts of cores and memory are the host's. Both versions of cgroups are read, since a
system may mount each for some of the controllers.
"""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

_ROOT = Path("/")


@cache
def cpu_limit() -> float:
    """The cores' worth of time that this process may use, which is infinite with no quota."""
    limits = [math.inf]
    for group in _groups("cpu"):
        names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
        match [word for name in names for word in _text(group / name).split()]:
            case [quota, period] if _is_limit(quota) and _is_limit(period):
                limits.append(int(quota) / int(period))
    return min(limits)


@cache
def memory_limit() -> float:
    """The bytes that this process may use, which are infinite or vast with no limit."""
    names = "memory.max", "memory.high", "memory.limit_in_bytes"
    words = (_text(group / name).strip() for group in _groups("memory") for name in names)
    return min(map(int, filter(_is_limit, words)), default=math.inf)


def _is_limit(word: str) -> bool:
    """No limit is written as "max" or -1."""
    return word.isdecimal() and int(word) > 0


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of its ancestors, whose limits bind it too."""
    paths = {}
    for line in _text(_ROOT / "proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _text(_ROOT / "proc/self/mountinfo").splitlines():
        match [side.split() for side in line.split(" - ")]:
            case [[_, _, _, top, mount, *_], [kind, *_, options]] if kind in paths:
                if kind == "cgroup2" or controller in options.split(","):
                    # A container may have only its own part of the hierarchy mounted.
                    is_below = paths[kind].is_relative_to(top)
                    own = paths[kind].relative_to(top) if is_below else PurePosixPath()
                    yield from (_ROOT / mount.lstrip("/") / p for p in (own, *own.parents))


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
