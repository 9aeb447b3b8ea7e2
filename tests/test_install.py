"""jobyard as a user gets it: installed outside the checkout, and run by the README's own words."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from tests.support import eventually
from tests.support.processes import ROOT

README = (ROOT / "README.md").read_text(encoding="utf-8")
QUICKSTART = README.partition("## Quickstart")[2].partition("\n## ")[0]


class User:
    """A shell in an empty folder, with a virtual environment active."""

    def __init__(self, venv, folder):
        folder.mkdir()
        self.folder = folder
        self.env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        self.env |= {"PATH": f"{venv}/bin:{os.environ['PATH']}", "JOBYARD_PORT": "0"}

    def run(self, script):
        done = subprocess.run(["sh", "-ec", script], cwd=self.folder, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    @contextmanager
    def running(self, command):
        """Yields a function that waits for the command to print a pattern. It ends with Ctrl-C."""
        log = self.folder / "output"
        with log.open("w") as output:
            process = subprocess.Popen(
                ["sh", "-c", f"exec {command}"], cwd=self.folder, env=self.env, stdout=output, stderr=output
            )

        async def prints(pattern):
            await eventually(lambda: re.search(pattern, log.read_text()) or process.poll() is not None, 60)
            found = re.search(pattern, log.read_text())
            assert found, log.read_text()
            return found[1]

        try:
            yield prints
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0, log.read_text()
        finally:
            process.kill()
            process.wait()


async def check_the_demo(user):
    with user.running("jobyard demo") as prints:
        address = await prints(r"The console is at (\S+)")
        with httpx.Client(base_url=address, trust_env=False, timeout=30) as http:
            await eventually(lambda: re.search(r"jobyard_jobs_completed_total\S+ [1-9]", http.get("/metrics").text))
            linked = set(re.findall(r'href="(/[a-z-]*)"', http.get("/").raise_for_status().text))
            assert linked >= {"/", "/queues", "/jobs", "/dead-letters", "/workers"}
            pages = "".join(http.get(path).raise_for_status().text for path in linked)
            files = set(re.findall(r'(?:href|src)="(/static/[^"]+)"', pages))
            assert any(".css" in path for path in files)
            assert any(".js" in path for path in files)
            assert all(http.get(path).raise_for_status().content for path in files)


async def follow_the_quickstart(user, source):
    install, module, dev, enqueue = re.findall(r"```\w+\n(.*?)\n```", QUICKSTART, re.DOTALL)
    user.run(install.replace("path/to/jobyard", shlex.quote(source)))
    (user.folder / re.search(r"Save this as `(.+?)`", QUICKSTART)[1]).write_text(module)
    with user.running(dev) as prints:
        export = await prints(r"(export .*)\n")
        job_id = user.run(f"{export}\n{enqueue}").split()[-1]
        await prints("({})".format(re.escape(re.search(r"first terminal prints `(.+?)`", QUICKSTART)[1])))
        address = await prints(r"The console is at (\S+)")
        assert job_id in httpx.get(f"{address}/jobs/{job_id}", trust_env=False, timeout=30).raise_for_status().text


@pytest.mark.timeout(600)
async def test_a_wheel_and_a_git_url_each_run_the_quickstart_and_the_demo(tmp_path, monkeypatch):
    # One test, so that dependencies are installed once however tests are shared among processes.
    monkeypatch.setenv("PIP_CONSTRAINT", (ROOT / "constraints.txt").as_uri())
    monkeypatch.setenv("PIP_COMPILE", "0")
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True, cwd=ROOT)
    [wheel] = tmp_path.glob("*.whl")

    for name, source in {"wheel": str(wheel), "git": f"git+{ROOT.as_uri()}"}.items():
        user = User(venv, tmp_path / name)
        await follow_the_quickstart(user, source)
        assert user.run("python -c 'import jobyard; print(jobyard.__file__)'").startswith(str(venv))
        await check_the_demo(user)
        user.run("pip uninstall --yes jobyard")
