import pytest
from hypothesis import HealthCheck, settings

from oddsmith.cli import main
from oddsmith.design.encoded import layout

# The same examples on every run. `--hypothesis-profile=search` looks for new failures.
settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile(
    "search", settings.get_profile("repeatable"), derandomize=False, max_examples=3000
)
settings.load_profile("repeatable")


@pytest.fixture(params=["dense", "codes"])
def storage(request, monkeypatch):
    """Run a test with factors as dummy columns, and again as the codes that large data get."""
    if request.param == "codes":
        monkeypatch.setattr(layout, "SMALL_WORK", 0)
    return request.param


@pytest.fixture
def run(monkeypatch, capsys):
    """Run the command line, and give what it printed."""

    def call(*arguments, status=0):
        monkeypatch.setattr("sys.argv", ["oddsmith", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        output = capsys.readouterr()
        assert ending.value.code == status, output.err
        return output

    return call
