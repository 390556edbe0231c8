"""Fits of every sort, and ways to read a plot or a report."""

import re
from functools import cache
from html.parser import HTMLParser

import numpy as np
from matplotlib.figure import Figure
from matplotlib.text import Text
from support import CHALLENGER, dataset

import oddsmith as om

RINGS = "cbind(damage, 6 - damage) ~ temp"


def made(n=300):
    rng = np.random.default_rng(1)
    x = rng.normal(size=n)
    counts = rng.poisson(np.exp(0.5 * x))
    return {
        "x": x,
        "twice": 2 * x,
        "z": rng.gamma(2, size=n),
        "g": rng.choice(["a", "b", "c"], n),
        "flag": rng.random(n) < 0.4,
        "day": np.datetime64("2020-01-01") + rng.integers(900, size=n),
        "id": rng.integers(60, size=n),
        "w": rng.uniform(0.5, 2, n),
        "f": rng.integers(1, 5, n),
        "y": 1 * (rng.random(n) < 1 / (1 + np.exp(-x))),
        "k": counts,
        "cost": counts * rng.gamma(2, size=n),
    }


DATA = made()
CASES = {
    "grouped": (RINGS, CHALLENGER, {}),
    "probit": ("Menarche ~ Age", "menarche", {"link": "probit", "trials": "Total"}),
    "exposure": ("Claims ~ Group", "insurance", {"family": "poisson", "exposure": "Holders"}),
    "quasi": ("k ~ factor(f) + offset(log(w))", DATA, {"family": "quasipoisson"}),
    "quasibinomial": ("cbind(ncases, ncontrols) ~ alcgp", "esoph", {"family": "quasibinomial"}),
    "gamma": ("time ~ log(u) * lot", "clotting", {"family": "gamma"}),
    "negative_binomial": ("Days ~ Eth * Age", "quine", {"family": "negative_binomial"}),
    "gaussian": ("mpg ~ wt * hp", "mtcars", {"family": "gaussian"}),
    "spline": ("Volume ~ ns(Girth, 2)", "trees", {"family": "inverse_gaussian", "link": "log"}),
    "tweedie": ("cost ~ day + cut(z, 3)", DATA, {"family": "tweedie(1.5)", "offset": DATA["w"]}),
    "frequency": ("k ~ x + I(x^2) + flag", DATA, {"family": "poisson", "frequency": "f"}),
    "clustered": ("y ~ x + g", DATA, {"weights": "w", "cluster": "id"}),
    "firth": ("HG ~ NV + EH", "endometrial", {"method": "firth"}),
    "separated": ("HG ~ NV + EH", "endometrial", {}),
    "divided": ("y ~ x", {"y": [0, 0, 1, 1], "x": [1, 2, 3, 4]}, {}),
    "boundary": ("y ~ x", {"y": [0, 0, 1, 0, 1, 1, 1], "x": range(7)}, {"link": "log"}),
    "aliased": ("y ~ x + twice + C(g, sum)", DATA, {"link": "cloglog"}),
    "exact": ("y ~ x", {"y": [1, 2, 3], "x": [1, 2, 3]}, {"family": "gaussian"}),
    "no events": ("y ~ x", {"y": [0, 0, 0], "x": [1, 2, 3]}, {}),
    "null": ("y ~ 1", DATA, {}),
    "empty": ("k ~ 0 + offset(x / 2)", DATA, {"family": "poisson"}),
}


@cache
def case(name):
    formula, data, settings = CASES[name]
    return om.glm(formula, dataset(data) if isinstance(data, str) else data, **settings)


def reloaded(fit, folder):
    fit.save(folder / "model.json")
    return om.load(folder / "model.json")


def drawn(fit, kind=None, **options):
    return fit.plot(kind, ax=Figure().subplots(), **options)


def words_on(ax):
    """All the text of a plot, with its lines joined."""
    return " ".join(" ".join(item.get_text().split()) for item in ax.findobj(Text))


def dots(ax, index=0):
    """One scatter's points."""
    scatters = [each for each in ax.collections if type(each).__name__ == "PathCollection"]
    return np.asarray(scatters[index].get_offsets())


class Page(HTMLParser):
    """A report's tags, and its text under each heading."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.sections, self._heading, self._is_heading = [], {"": ""}, "", False
        self.feed(html)
        self.text = " ".join(self.sections.values())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        self._is_heading = tag == "h2"

    def handle_data(self, data):
        if self._is_heading:
            self._heading, self._is_heading = data, False
            self.sections[data] = ""
        else:
            self.sections[self._heading] += data

    def __getitem__(self, heading):
        return re.sub(r"\s+", " ", self.sections[heading])

    @property
    def plots(self):
        return [attrs["alt"] for tag, attrs in self.tags if tag == "img"]


def reported(fit, folder, **options):
    fit.report(folder / "report.html", **options)
    return Page((folder / "report.html").read_text(encoding="utf-8"))
