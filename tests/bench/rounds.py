"""Runs a scenario round after round, and judges its medians."""

import operator
from collections import defaultdict
from dataclasses import replace
from statistics import median

SHORTEST = 1
"""Seconds. At full scale, a run that ends sooner does not count, and is done again with more jobs."""


def chosen_runs(scenario, only, sweep):
    every = scenario.runs | scenario.sweep
    if only in every:
        return {only: every[only]}
    runs = every if sweep else scenario.runs
    return {label: run for label, run in runs.items() if only in (None, label.partition(" @")[0])}


def measure(track, scenario, runs, rounds):
    found, tracks = defaultdict(lambda: defaultdict(list)), dict.fromkeys(runs, track)

    def long_enough(label):
        while True:
            findings = runs[label](tracks[label])
            if track.scale < 1 or findings.get("s", SHORTEST) >= SHORTEST:
                return findings
            tracks[label] = replace(track, scale=tracks[label].scale * 1.4 * SHORTEST / findings["s"])

    for _ in range(rounds):
        results = scenario.together(track, runs) if scenario.together else {label: long_enough(label) for label in runs}
        for label, findings in results.items():
            for name, value in findings.items():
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


def show(medians):
    for label, measures in medians.items():
        print(f"  {label:24}", *(f"{value:9,.{2 if value < 10 else 0}f} {name}" for name, value in measures.items()))


def judge(scenario, medians):
    """Prints each target, and returns whether all were met."""
    all_met = True
    for what, figure, sign, target in scenario.targets(best_of(medians)):
        all_met &= (met := {">=": operator.ge, "<=": operator.le}[sign](figure, target))
        print(f"  {'met   ' if met else 'MISSED'}  {what}: {figure:.3f} (target {sign} {target})")
    return all_met
