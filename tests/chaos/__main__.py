import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path
from time import monotonic

import uvloop

from tests.chaos import checker, harness

parser = argparse.ArgumentParser(prog="make chaos", description="Run seeded work under faults, and check the promises.")
parser.add_argument("--jobs", type=int, default=1_000_000)
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--keep", type=Path, help="an empty folder in which to leave the logs, the record and the database")
options = parser.parse_args()

began, plan = monotonic(), harness.fault_plan(options.seed, options.faults)
with tempfile.TemporaryDirectory() as scratch:
    run = harness.run(options.keep or Path(scratch), seed=options.seed, jobs=options.jobs, plan=plan, say=print)
    evidence, recoveries = uvloop.run(run)

repeats = sum(
    not (run.ending == "raised" or checker.waited(run)) for runs in evidence.runs.values() for run in runs[:-1]
)
print(f"\n{evidence.load.size:,} acknowledged jobs and {len(plan)} faults in {(monotonic() - began) / 60:.1f} minutes")
print("Faults:", ", ".join(f"{count} {kind}" for kind, count in Counter(plan).most_common()))
states = Counter(state for state, _ in evidence.jobs.values())
print(f"Jobs: {dict(states)}; {len(evidence.load.rolled_back):,} more were rolled back")
print(f"{repeats:,} runs were repeated after a fault; {evidence.effects.total():,} transactional effects")
print(f"{evidence.load.refused:,} enqueues were refused; {evidence.load.conflicts:,} serialization failures were met")
kinds = Counter(runs[0].kind for runs in evidence.runs.values())
orders = Counter(what for notes in evidence.notes.values() for what in ("shipped", "refunded") if notes[what])
waiting, messages = sum(kinds[kind] for kind in checker.THAT_WAIT), evidence.load.customers.sent
print(f"{waiting:,} jobs that wait got {messages:,} messages; orders: {dict(orders)}")
print(f"{kinds['small']:,} jobs met a flood; {len(evidence.by_subject('hook')):,} endpoints failed for a time")
print(f"Work resumed at most {max(recoveries, default=0):.1f} s after the database's return")
found = checker.breaches(evidence)
for check in checker.CHECKS:
    lines = found.get(check.__name__, [])
    print(f"{len(lines) or 'ok':>6}  {check.__name__.replace('_', ' ')}", *lines[:5], sep="\n          ")
sys.exit(bool(found))
