"""Runs one step of one contender in a process of its own, and prints its findings as JSON."""

import importlib
import json
import sys
from pathlib import Path

import uvloop


def peak_megabytes():
    # Not ru_maxrss, which starts from the parent's size at the fork.
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


if __name__ == "__main__":
    contender, step, arguments = sys.argv[1:]
    module = importlib.import_module(f"tests.bench.contenders.{contender}_")
    findings = uvloop.run(getattr(module, step)(**json.loads(arguments))) or {}
    print(json.dumps(findings | {"megabytes": peak_megabytes()}))
