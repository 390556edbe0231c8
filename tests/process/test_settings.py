"""Process-wide settings are left as found, and a container's limits are followed."""

import math
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from queue import Queue

import matplotlib
import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits
from three_groups import frame

import oddsmith as om
from oddsmith.execution import MemoryBudget, blas, container
from oddsmith.execution import threads as parallel


def blas_threads():
    return [library.num_threads for library in blas._controller().lib_controllers]


@pytest.fixture
def two_blas_threads():
    """Set so that no thread keeps control of the setting."""
    limiter = ThreadpoolController().limit(limits=2, user_api="blas")
    with threadpool_limits(None):
        pass
    yield blas_threads()
    with limiter:
        pass


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_overlapping_calls_leave_blas_as_found(two_blas_threads, first_to_end):
    def call(started, may_end):
        with parallel.computing():
            parallel.limit_blas_threads()
            started.put(set(blas_threads()))
            may_end.wait()

    started, may_end = Queue(), [threading.Event(), threading.Event()]
    with ThreadPoolExecutor(2) as pool:  # whose threads outlive the calls
        calls = []
        for event in may_end:
            calls.append(pool.submit(call, started, event))
            seen = started.get(timeout=30)
        for k in (first_to_end, 1 - first_to_end):
            may_end[k].set()
            calls[k].result()
        assert seen <= {1}
        assert blas_threads() == two_blas_threads
        with threadpool_limits(1):
            assert set(blas_threads()) <= {1}
    assert blas_threads() == two_blas_threads


def test_another_thread_can_limit_blas_after_a_fit(two_blas_threads):
    def limited():
        with threadpool_limits(1):
            return set(blas_threads())

    om.glm("y ~ x", {"y": [0, 1, 1] * 20_000, "x": range(60_000)})
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() <= {1}
    assert blas_threads() == two_blas_threads


def test_overlapping_reports_leave_matplotlib_and_warnings_as_found(tmp_path):
    fit = om.glm("y ~ g", frame())
    fit.report(tmp_path / "first.html")
    with matplotlib.rc_context({"lines.linewidth": 7, "axes.facecolor": "black"}):
        before = matplotlib.rcParams.copy(), list(warnings.filters)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(fit.report, [tmp_path / "a.html", tmp_path / "b.html"]))
        assert dict.__eq__(matplotlib.rcParams, before[0])
        assert not [f for f in warnings.filters if f[2] is om.OddsmithWarning]
    assert (tmp_path / "a.html").read_text().count("<img") > 0


V2 = "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "37 36 0:33 {0} /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
    "39 36 0:35 {0} /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
    "40 36 0:36 {0} /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
    "46 36 0:42 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
)
V1_GROUPS = "4:memory:/docker/ab\n3:cpu,cpuacct:/docker/ab\n2:cpuset:/\n0::/\n"


def version_1(folder, quota, memory):
    return {
        f"cpu,cpuacct/{folder}cpu.cfs_quota_us": quota,
        f"cpu,cpuacct/{folder}cpu.cfs_period_us": 100_000,
        f"memory/{folder}memory.limit_in_bytes": memory,
    }


@pytest.fixture
def contained(tmp_path, monkeypatch):
    """Lay out control groups on a host of 64 cores and 256 GB."""

    def make(groups, mounts, files):
        files = {f"sys/fs/cgroup/{name}": value for name, value in files.items()}
        files |= {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts}
        for name, value in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{value}\n")

    monkeypatch.setattr(container, "_ROOT", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("os.sysconf", lambda _: 506_000, raising=False)
    for name in ("cpu_limit", "memory_limit"):
        monkeypatch.setattr(container, name, getattr(container, name).__wrapped__)
    for name in ("ODDSMITH_THREADS", "ODDSMITH_MEMORY"):
        monkeypatch.delenv(name, raising=False)
    return make


@pytest.mark.parametrize(
    ("groups", "mounts", "files", "threads", "budget"),
    [
        ("0::/", V2, {"cpu.max": "150000 100000", "memory.max": 8 * 10**8}, 2, 2e8),
        ("0::/", V2, {"cpu.max": "max 100000", "memory.max": "max"}, 64, 1e9),
        ("0::/", V2, {"cpu.max": "5000 100000", "memory.high": 4 * 10**8}, 1, 1e8),
        (
            "0::/job/step",
            V2,
            {"job/cpu.max": "300000 100000", "job/step/cpu.max": "max 100000"}
            | {"job/memory.max": 10**9, "job/step/memory.max": 2 * 10**9},
            3,
            2.5e8,
        ),
        (V1_GROUPS, V1.format("/docker/ab"), version_1("", 400_000, 10**9), 4, 2.5e8),
        (V1_GROUPS, V1.format("/"), version_1("docker/ab/", 400_000, 10**9), 4, 2.5e8),
        (V1_GROUPS, V1.format("/"), version_1("docker/ab/", -1, 2**63 - 4096), 64, 1e9),
        ("nonsense", "nonsense", {}, 64, 1e9),
    ],
)
def test_threads_and_memory_follow_the_container(contained, groups, mounts, files, threads, budget):
    contained(groups, mounts, files)
    assert (parallel.thread_count(), MemoryBudget.of(None).size) == (threads, budget)


def test_work_that_would_overflow_the_container_is_refused(contained, monkeypatch):
    assert container.memory_limit() == container.cpu_limit() == math.inf
    contained("0::/", V2, {"cpu.max": "100000 100000", "memory.max": 10**9})
    MemoryBudget.of(None).require(4e8, "This")
    with pytest.raises(om.OddsmithError, match="500 MB"):
        MemoryBudget.of(None).require(6e8, "This")
    monkeypatch.setenv("ODDSMITH_THREADS", "5")
    assert (parallel.thread_count(), MemoryBudget.of("2GB").size) == (5, 2e9)
