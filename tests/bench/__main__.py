import argparse
import operator
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from jobyard.processes.local_postgres import PrivateCluster
from tests.bench import scenarios, waits
from tests.bench.chart import bars
from tests.bench.track import SETTINGS, Track

SCENARIOS = [*scenarios.SCENARIOS, *waits.SCENARIOS]
OWN_PROGRAMS = ("http", "console", "migration")
NAMES = [*(scenario.name for scenario in SCENARIOS), *OWN_PROGRAMS]


def measure(track, scenario, rounds):
    found = defaultdict(lambda: defaultdict(list))
    for _ in range(rounds):
        for label, run in scenario.runs.items():
            for name, value in run(track).items():
                found[label][name].append(value)
    # A dropped span counts whichever round dropped it.
    return {
        label: {name: (max if name == "dropped" else median)(values) for name, values in measures.items()}
        for label, measures in found.items()
    }


def best_of(medians):
    """Of the runs named `contender @size`, each contender's fastest, under its plain name."""
    best = {}
    for label, measures in medians.items():
        name = label.partition(" @")[0]
        if name not in best or measures["rate"] > best[name]["rate"]:
            best[name] = measures
    return best


def report(scenario, medians):
    print(f"\n{scenario.title}")
    for label, measures in medians.items():
        print(f"  {label:24}", *(f"{value:10,.{2 if value < 10 else 0}f} {name}" for name, value in measures.items()))
    for what, figure, sign, target in scenario.targets(best_of(medians)):
        met = (operator.ge if sign == ">=" else operator.le)(figure, target)
        print(f"  {'met   ' if met else 'MISSED'}  {what}: {figure:.2f} (target {sign} {target})", flush=True)


parser = argparse.ArgumentParser(prog="make bench", description="Medians of interleaved runs on one PostgreSQL.")
parser.add_argument("names", nargs="*", help=f"all by default, or some of: {' '.join(NAMES)}")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--chart", type=Path, help="draw the drain's rates into this SVG file")
options = parser.parse_args()
if unknown := set(options.names) - set(NAMES):
    parser.error(f"there is no benchmark named {unknown.pop()}")
chosen = options.names or NAMES

with tempfile.TemporaryDirectory() as folder, PrivateCluster(Path(folder), settings=SETTINGS) as cluster:
    for scenario in SCENARIOS:
        if scenario.name in chosen:
            report(scenario, medians := measure(Track(cluster), scenario, options.rounds))
            if options.chart and scenario.name == "drain":
                options.chart.write_text(
                    bars({label: measures["rate"] for label, measures in best_of(medians).items()})
                )
failed = 0
for name in OWN_PROGRAMS:
    if name in chosen:
        failed |= subprocess.run([sys.executable, "-m", f"tests.bench.{name}"]).returncode
sys.exit(failed)
