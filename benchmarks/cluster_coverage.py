"""How often default 95% intervals cover the effect of a treatment given to five of ten clusters.

python benchmarks/cluster_coverage.py [--samples N]
"""

import argparse

import numpy as np

import oddsmith as om

SIZES = {"20 each": [20] * 10, "5 to 100": [5, 8, 10, 12, 15, 20, 30, 40, 60, 100]}
RESPONSES = {
    "gaussian": lambda random, effect: random.normal(effect),
    "binomial": lambda random, effect: random.logistic(effect) > 0,
    "poisson": lambda random, effect: random.poisson(np.exp(0.5 + 0.5 * effect)),
    "ordinal": lambda random, effect: np.digitize(random.logistic(effect), [-0.8, 0.8]),
    "multinomial": lambda random, effect: np.digitize(random.logistic(effect), [-0.8, 0.8]),
}


def coverage(family, sizes, samples):
    random, cluster, covered = np.random.default_rng(0), np.repeat(np.arange(10), sizes), 0
    for _ in range(samples):
        data = {"cluster": cluster, "treated": (random.permutation(10) % 2)[cluster]}
        data["y"] = RESPONSES[family](random, random.normal(size=10)[cluster])
        if family in ("ordinal", "multinomial"):
            fit = getattr(om, family)("y ~ treated", data, cluster="cluster")
        else:
            fit = om.glm("y ~ treated", data, family, cluster="cluster")
        table = fit.table()
        covered += table["conf_low"][-1] < 0 < table["conf_high"][-1]
    return 100 * covered / samples


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=4000)
    samples = parser.parse_args().samples
    print("| Rows in a cluster |", " | ".join(RESPONSES), "|")
    for name, sizes in SIZES.items():
        found = (f"{coverage(family, sizes, samples):.1f}" for family in RESPONSES)
        print(f"| {name} |", " | ".join(found), "|", flush=True)
