"""Time the whole `oddsmith fit` process on the Challenger data, beside a statsmodels script."""

import subprocess
import sys
from pathlib import Path

from timing import best_time, show

DATA = str(Path(__file__).parents[1] / "examples" / "challenger.csv")
SCRIPT = """
import sys, pandas as pd, statsmodels.api as sm, statsmodels.formula.api as smf
data = pd.read_csv(sys.argv[1])
print(smf.glm("damage + I(6 - damage) ~ temp", data, family=sm.families.Binomial()).fit().summary())
"""
COMMANDS = {
    "oddsmith": ["-m", "oddsmith", "fit", DATA, "cbind(damage, 6 - damage) ~ temp"],
    "statsmodels": ["-c", SCRIPT, DATA],
}


def seconds(arguments):
    command = [sys.executable, *arguments]
    time, output = best_time(lambda: subprocess.check_output(command, text=True), seconds=5)
    assert "-0.2162" in output
    return time


times = {name: seconds(arguments) for name, arguments in COMMANDS.items()}
show("Seconds", [times | {"ratio": times["statsmodels"] / times["oddsmith"]}])
