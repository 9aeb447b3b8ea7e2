"""What can be known of the Compose stack without containers. test_stack.py runs its commands."""

import re
import subprocess
import sys
from urllib.parse import urlsplit

import yaml

from tests.deploy.files import COMPOSE, SERVICES, seconds_in, time_to_stop
from tests.support.processes import ROOT


def test_the_file_follows_the_compose_specification():
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec"]
    done = subprocess.run([*command, ROOT / "docker-compose.yml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_mounted_path_volume_and_dependency_exists():
    for service in SERVICES.values():
        assert set(service.get("depends_on", ())) <= set(SERVICES)
        for source, *_ in (volume.split(":") for volume in service.get("volumes", ())):
            assert (ROOT / source).exists() if source.startswith(".") else source in COMPOSE["volumes"], source


def test_every_configuration_file_that_a_container_reads_is_mounted():
    named = {
        "collector": SERVICES["collector"]["command"],
        "jaeger": [SERVICES["jaeger"]["command"], (ROOT / "deploy/jaeger/config.yaml").read_text()],
        "prometheus": SERVICES["prometheus"]["command"],
        "grafana": [
            SERVICES["grafana"]["environment"],
            (ROOT / "grafana/provisioning/dashboards/jobyard.yml").read_text(),
        ],
    }
    for name, texts in named.items():
        mounts = [volume.split(":")[:2] for volume in SERVICES[name]["volumes"]]
        paths = re.findall(r"/etc/[\w./-]+", str(texts))
        assert paths
        for path in paths:
            [outside] = [source + path.removeprefix(target) for source, target in mounts if path.startswith(target)]
            assert (ROOT / outside).exists(), path


def test_spans_are_sent_to_ports_on_which_the_next_service_listens():
    collector, jaeger = (
        yaml.safe_load((ROOT / f"deploy/{n}/config.yaml").read_text()) for n in ("collector", "jaeger")
    )
    for name in ("web", "worker"):
        sent_to = urlsplit(SERVICES[name]["environment"]["OTEL_EXPORTER_OTLP_ENDPOINT"]).netloc
        assert sent_to == collector["receivers"]["otlp"]["protocols"]["http"]["endpoint"].replace(
            "0.0.0.0", "collector"
        )
    listens_on = jaeger["receivers"]["otlp"]["protocols"]["grpc"]["endpoint"]
    assert collector["exporters"]["otlp"]["endpoint"] == listens_on.replace("0.0.0.0", "jaeger")


def test_every_image_is_pinned_and_every_build_has_its_files():
    allowed = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    for name, service in SERVICES.items():
        images = [service.get("image")]
        if build := service.get("build"):
            recipe = (ROOT / build["context"] / build["dockerfile"]).read_text()
            images = re.findall(r"^FROM (\S+)", recipe, re.MULTILINE)
            for source in " ".join(re.findall(r"^COPY (?!--from)(.*) \S+$", recipe, re.MULTILINE)).split():
                assert source in allowed
                assert (ROOT / source).exists()
        assert all(re.search(r":v?\d+\.\d+", image) for image in images), name


def test_ports_are_on_loopback_and_every_server_has_a_health_check():
    for name, service in SERVICES.items():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ())), name
        assert ("healthcheck" in service) == ("restart" in service), name


def test_a_worker_has_time_to_hand_its_jobs_back():
    worker = SERVICES["worker"]
    assert seconds_in(worker["stop_grace_period"]) > time_to_stop(worker["environment"])


def test_no_password_has_a_default_and_the_script_makes_each_once(tmp_path):
    given = [value for s in SERVICES.values() for key, value in s.get("environment", {}).items() if "PASSWORD" in key]
    required = {re.fullmatch(r"\$\{(\w+):\?.*\}", value)[1] for value in given}
    file = tmp_path / ".env"

    def make():
        said = subprocess.check_output(ROOT / "deploy/make-passwords", cwd=tmp_path, text=True)
        return said, dict(line.split("=") for line in file.read_text().split())

    said, made = make()
    assert set(made) == required
    assert len({password for password in made.values() if len(password) == 32}) == len(required)
    assert made["STACK_ADMIN_PASSWORD"] in said
    assert file.stat().st_mode & 0o777 == 0o600
    assert make() == (said, made)

    file.write_text("MINE=kept")
    assert make()[1].items() & (made | {"MINE": "kept"}).items() == {("MINE", "kept")}
