"""The deployment's files as data, and the means to run what they describe on loopback."""

import json
import re
from contextlib import suppress

import httpx
import yaml

from jobyard.values.parsers import duration
from tests.support import eventually
from tests.support.http_client import http_client
from tests.support.processes import ROOT

COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
SERVICES = COMPOSE["services"]
RULES = ROOT / "deploy/prometheus/alerts.yml"
ALERTS = {rule["alert"]: rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]}
SCRAPING = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in (ROOT / "grafana/dashboards").glob("*.json")}
MANIFESTS = {
    (manifest["kind"], manifest["metadata"]["name"]): manifest
    for name in yaml.safe_load((ROOT / "deploy/kubernetes/kustomization.yaml").read_text())["resources"]
    for manifest in yaml.safe_load_all((ROOT / "deploy/kubernetes" / name).read_text())
}
TASKS = """
from jobyard import Worker, job

@job("greet")
def greet(ctx): ...

worker = Worker(jobs=[greet])
"""


def seconds_in(text):
    return duration(0)(text, "A duration").total_seconds()


def time_to_stop(environment):
    """The longest that a worker or its supervisor takes, from SIGTERM."""
    return seconds_in(environment["JOBYARD_SHUTDOWN_GRACE"]) + 10


def on_loopback(text, ports):
    """With 127.0.0.1 for every host, and for each port the one that `ports` has in its place."""
    if text.isdigit():
        return str(ports.get(int(text), text))
    text = re.sub(r"(?<![\w.-])[a-z0-9][\w.-]*:(\d{4,5})\b", lambda found: f"127.0.0.1:{ports[int(found[1])]}", text)
    return text.replace("0.0.0.0", "127.0.0.1")


async def answers(process, port, path):
    """Wait until the process answers a probe with success."""
    async with http_client() as http:

        async def probe():
            assert process.poll() is None, process.output
            with suppress(httpx.TransportError):
                return (await http.get(f"http://127.0.0.1:{port}{path}")).is_success

        await eventually(probe, 60)


def misspelt(process):
    """What it said of variables that are no setting."""
    return re.findall(r".*JOBYARD_\w+.*", process.output)
