"""Other releases of jobyard, as folders that a process can import in place of the tree."""

import compileall
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from jobyard.store.schema.release import RELEASE, SCHEMA_VERSION
from jobyard.version import VERSION
from tests.support.processes import ROOT

RELEASED = {"0.1.0": "6fbd328"}
"""The commit of every release, oldest first."""

NEXT_SCHEMA = f"{int(SCHEMA_VERSION) + 1:04}"
STORE = "service/jobyard/store"
NEXT_MIGRATION = f"{STORE}/migrations/versions/{NEXT_SCHEMA}"


@dataclass(frozen=True)
class Release:
    folder: Path
    version: str

    @property
    def store(self):
        return self.folder / STORE

    @property
    def env(self):
        return {"PYTHONPATH": os.pathsep.join(map(str, (self.folder / "service", self.folder / "web", ROOT)))}

    def python(self, *arguments, url, cwd=None):
        """Run a program to its end, and return what it printed."""
        environment = os.environ | self.env | {"JOBYARD_DATABASE_URL": url}
        done = subprocess.run([sys.executable, *arguments], env=environment, cwd=cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def migrate(self, url):
        return self.python("-m", "jobyard", "migrate", url=url)


TREE = Release(ROOT, VERSION)


def released(version, folder):
    archive = subprocess.run(["git", "archive", RELEASED[version], "service", "web"], cwd=ROOT, capture_output=True)
    assert archive.returncode == 0, f"Release {version} is not in this clone's history. Run: git fetch --unshallow"
    folder.mkdir(exist_ok=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    metadata = folder / "service" / f"jobyard-{version}.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: jobyard\nVersion: {version}\n")
    (metadata / "entry_points.txt").write_text("[jobyard.commands]\nweb = jobyard_web.commands.web:web\n")
    compileall.compile_dir(folder, quiet=1)  # or each process would, under PYTHONDONTWRITEBYTECODE
    return Release(folder, version)


def built(folder, *changes, ahead=1):
    """A later release, made from the tree. A change is a path, the text to replace or None, and the new text."""
    version = f"{RELEASE[0]}.{RELEASE[1] + ahead}.0"
    for part in ("service", "web"):
        shutil.copytree(ROOT / part, folder / part)
    for name, old, new in (("service/jobyard/version.py", VERSION, version), *changes):
        path = folder / name
        path.parent.mkdir(exist_ok=True)
        assert old is None or path.read_text().count(old) == 1, f"{name} does not have {old!r} exactly once."
        path.write_text(new if old is None else path.read_text().replace(old, new))
    return Release(folder, version)


def fixed_body(mark):
    """`jobyard.enqueue` then puts the mark before its complaints."""
    return f"{STORE}/functions/checks/refuse.sql", "MESSAGE = format(", f"MESSAGE = '{mark}: ' || format("


_NEW_COLUMN = """
    ALTER TABLE jobyard.live_job ADD COLUMN IF NOT EXISTS colour text;
    ALTER TABLE jobyard.finished_job ADD COLUMN IF NOT EXISTS colour text;
    ALTER TABLE jobyard.worker ADD COLUMN IF NOT EXISTS colour text;"""
_NEW_INDEX = "CREATE INDEX live_job_colour ON jobyard.live_job (colour) WHERE colour IS NOT NULL;"
_FUNCTIONS = f"{STORE}/functions"

EVERY_KIND_OF_CHANGE = [
    # A new column, with an index.
    (f"{NEXT_MIGRATION}/10_colour.sql", None, _NEW_COLUMN),
    (f"{NEXT_MIGRATION}/20_colour.index.sql", None, _NEW_INDEX),
    (f"{STORE}/schema/job_columns.py", "GIVEN = {", 'GIVEN = {"colour": "text",'),
    # A new option of the public function.
    (f"{_FUNCTIONS}/public/enqueue.sql", ")\nRETURNS uuid", ", colour text DEFAULT NULL)\nRETURNS uuid"),
    (f"{_FUNCTIONS}/public/send.sql", ")\nRETURNS boolean", ", colour text DEFAULT NULL)\nRETURNS boolean"),
    (f"{_FUNCTIONS}/public/enqueue.sql", "job.type := type;", "job.type := type; job.colour := colour;"),
    fixed_body("next"),
    # A parameter that would make the old call ambiguous, and an output column that would not fit the old row.
    (f"{_FUNCTIONS}/enqueue/enqueue_jobs.sql", ")\nRETURNS TABLE", ", n int = 0)\nRETURNS TABLE"),
    (f"{_FUNCTIONS}/claim/claim_jobs.sql", ")\nLANGUAGE", ", colour text)\nLANGUAGE"),
    (f"{_FUNCTIONS}/claim/claim_jobs.sql", ";\nEND $$", ", j.colour;\nEND $$"),
]
