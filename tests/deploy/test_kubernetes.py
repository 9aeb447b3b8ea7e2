import json
import subprocess

import httpx
import kubernetes_validate
import pytest

from tests.deploy.files import MANIFESTS, TASKS, answers, misspelt, on_loopback, time_to_stop
from tests.support import free_port
from tests.support.processes import ROOT
from tests.support.prometheus import promtool

PODS = {
    name: manifest["spec"]["template"] for (kind, name), manifest in MANIFESTS.items() if kind in ("Job", "Deployment")
}
SCALER = MANIFESTS["ScaledObject", "jobyard-worker"]


def containers(name):
    return [*PODS[name]["spec"].get("initContainers", ()), *PODS[name]["spec"]["containers"]]


@pytest.mark.parametrize("version", ["1.30", "1.36"])
def test_the_manifests_follow_the_schemas_of_kubernetes(version):
    for manifest in MANIFESTS.values():
        if manifest is not SCALER:
            assert kubernetes_validate.validate(manifest, version, strict=True) == version


def test_the_autoscaler_follows_the_schema_of_keda():
    program = """
        import { ScaledObject } from "@kubernetes-models/keda/keda.sh/v1alpha1/ScaledObject";
        new ScaledObject(JSON.parse(process.argv[1])).validate();
    """
    command = ["node", "--input-type=module", "--eval", program, json.dumps(SCALER)]
    done = subprocess.run(command, cwd=ROOT / ".tools/keda", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]


def test_the_autoscaler_counts_a_backlog_once_however_many_consoles_report_it(tmp_path):
    series = [
        {"series": f'jobyard_queue_backlog_jobs{{queue="{queue}",instance="{web}"}}', "values": str(backlog)}
        for queue, backlog in (("mail", 300), ("reports", 20))
        for web in "ab"
    ]
    asked = {"expr": SCALER["spec"]["triggers"][0]["metadata"]["query"], "exp_samples": [{"value": 320}]}
    case = {"interval": "1m", "input_series": series, "promql_expr_test": [asked]}
    (tmp_path / "case.yml").write_text(json.dumps({"tests": [case]}))
    promtool("test", "rules", tmp_path / "case.yml")


def test_the_scrape_entries_are_valid():
    promtool("check", "config", "--syntax-only", ROOT / "deploy/prometheus/kubernetes.yml")


def test_selectors_and_mounts_name_what_exists():
    for (kind, name), manifest in MANIFESTS.items():
        if kind == "Deployment":
            assert manifest["spec"]["selector"]["matchLabels"] == PODS[name]["metadata"]["labels"]
        if kind == "Service":
            assert manifest["spec"]["selector"] == PODS["jobyard-web"]["metadata"]["labels"]
    assert ("Deployment", SCALER["spec"]["scaleTargetRef"]["name"]) in MANIFESTS
    for name, pod in PODS.items():
        mounted = {mount["name"] for container in containers(name) for mount in container.get("volumeMounts", ())}
        assert mounted == {volume["name"] for volume in pod["spec"].get("volumes", ())}


def test_pods_run_as_the_images_own_user_and_workers_have_time_to_stop():
    for pod in PODS.values():
        user = pod["spec"]["securityContext"]
        assert user["runAsNonRoot"]
        assert f"\nUSER {user['runAsUser']}:{user['runAsGroup']}\n" in (ROOT / "deploy/Dockerfile").read_text()
    environment = {each["name"]: each.get("value") for each in containers("jobyard-worker")[0]["env"]}
    assert PODS["jobyard-worker"]["spec"]["terminationGracePeriodSeconds"] > time_to_stop(environment)


async def test_the_containers_commands_run_pass_their_probes_and_stop_cleanly(bare_url, spawn, tmp_path):
    (tmp_path / "tasks.py").write_text(TASKS)
    secret = {"database-url": bare_url, "admin-password": "a long password", "prometheus-token": "0f" * 32}
    ports = {8080: free_port(), 9464: free_port()}

    def start(container):
        environment = {
            each["name"]: on_loopback(each["value"], ports)
            if "value" in each
            else secret[each["valueFrom"]["secretKeyRef"]["key"]]
            for each in container["env"]
        }
        return spawn(*container["args"], **environment)

    for stage in ("initContainers", "containers"):
        for process in [start(container) for container in PODS["jobyard-migrate"]["spec"][stage]]:
            assert (await process.exits(), misspelt(process)) == (0, [])

    servers = [(start(container), container) for container in containers("jobyard-web") + containers("jobyard-worker")]
    for process, container in servers:
        named = {port["name"]: ports[port["containerPort"]] for port in container["ports"]}
        for probe in (container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")):
            await answers(process, named[probe["port"]], probe["path"])

    async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{ports[8080]}", trust_env=False) as http:
        assert (await http.get("/metrics")).status_code == 401
        assert (
            await http.get("/metrics", headers={"Authorization": f"Bearer {secret['prometheus-token']}"})
        ).is_success

    for process, _ in servers:
        process.terminate()
        assert (await process.exits(), misspelt(process)) == (0, [])
