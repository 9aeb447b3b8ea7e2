"""The command behind `make bench`. It exits with 1 if a target is missed."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

from jobyard.processes.local_postgres import PrivateCluster
from tests.bench import fleets, http, peers, production, scenarios, shapes, waits
from tests.bench.chart import bars
from tests.bench.rounds import best_of, chosen_runs, judge, measure, show
from tests.bench.track import SETTINGS, Track

SCENARIOS = [
    scenario for module in (peers, shapes, http, production, fleets, scenarios, waits) for scenario in module.SCENARIOS
]
OWN_PROGRAMS = ("console", "migration")
NAMES = [*(scenario.name for scenario in SCENARIOS), *OWN_PROGRAMS]

parser = argparse.ArgumentParser(prog="make bench", description="Medians of interleaved runs on one PostgreSQL.")
parser.add_argument("names", nargs="*", help=f"all by default, or some of: {' '.join(NAMES)}")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--sweep", action="store_true", help="try every size, and not only those near the best")
parser.add_argument("--only", metavar="LABEL", help="do only the runs with this label, and judge no target")
parser.add_argument("--scale", type=float, default=1, help="times the usual number of jobs; below 1, judge no target")
parser.add_argument("--chart", type=Path, help="draw the drain's rates into this SVG file")
options = parser.parse_args()
if unknown := set(options.names) - set(NAMES):
    parser.error(f"there is no benchmark named {unknown.pop()}")
if options.rounds < 1 or not options.scale > 0:
    parser.error("--rounds and --scale must be more than 0")
judged = options.only is None and options.scale >= 1
if options.chart and not judged:
    parser.error("--chart needs a full run, so leave out --only and --scale")
if not judged and (own := set(options.names) & set(OWN_PROGRAMS)):
    parser.error(f"--only and --scale do not apply to {own.pop()}")
names = options.names or NAMES
named = [scenario for scenario in SCENARIOS if scenario.name in names]
if options.only and not any(chosen_runs(scenario, options.only, options.sweep) for scenario in named):
    labels = dict.fromkeys(label for scenario in named for label in scenario.runs | scenario.sweep)
    parser.error(f"no run is labelled {options.only}. The labels are: {'; '.join(labels)}")

missed = []
with tempfile.TemporaryDirectory() as folder, PrivateCluster(Path(folder), settings=SETTINGS) as cluster:
    track = Track(cluster, options.scale)
    for scenario in named:
        if not (runs := chosen_runs(scenario, options.only, options.sweep)):
            continue
        print(f"\n{scenario.name}: {scenario.title}", flush=True)
        began = perf_counter()
        with scenario.setting(track) as its_track:
            show(medians := measure(its_track, scenario, runs, options.rounds))
        if judged and not judge(scenario, medians):
            missed.append(scenario.name)
        print(f"  That took {perf_counter() - began:.0f} s.{'' if judged else ' No target was judged.'}", flush=True)
        if options.chart and scenario.name == "drain":
            options.chart.write_text(bars({label: measures["rate"] for label, measures in best_of(medians).items()}))
for name in OWN_PROGRAMS:
    if judged and name in names and subprocess.run([sys.executable, "-m", f"tests.bench.{name}"]).returncode:
        missed.append(name)
sys.exit(f"\nMissed a target: {', '.join(missed)}" if missed else 0)
