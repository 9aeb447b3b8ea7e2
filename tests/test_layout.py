"""The rules of the layout that import-linter cannot see."""

import ast
import re

import jobyard
from jobyard.store.schema.function_set import NAMES
from tests.support.processes import ROOT

SERVICE, WEB = ROOT / "service" / "jobyard", ROOT / "web" / "jobyard_web"
STORE = SERVICE / "store"


def sources(*folders, but):
    paths = [path for folder in folders for path in folder.rglob("*.py")]
    return {path: path.read_text() for path in paths if not any(map(path.is_relative_to, but))}


def test_only_the_store_names_a_sql_function():
    call = re.compile(rf"\bjobyard\.({'|'.join(NAMES)})\(|\bfunc\.jobyard\b")
    assert call.search((STORE / "claims.py").read_text())
    assert [path for path, text in sources(SERVICE, WEB, but=[STORE]).items() if call.search(text)] == []


def test_only_the_store_and_operations_name_a_table():
    read_or_write = re.compile(r"\b(FROM|JOIN|INTO|UPDATE) jobyard\.")
    outside = sources(SERVICE, WEB, but=[STORE, SERVICE / "operations", WEB / "demo"])
    assert [path for path, text in outside.items() if read_or_write.search(text)] == []


def test_no_statement_from_python_takes_every_column_of_a_table():
    # A prepared statement fails once its result has gained a column.
    starred = re.compile(r"(?:SELECT |, )(?:\w+\.)?\*(?:[^\"()]|\([^()]*\))*?\bFROM jobyard\.(\w+)")
    assert starred.findall("SELECT j.*, (SELECT 1 FROM jobyard.worker) FROM jobyard.live_job j") == ["live_job"]
    found = {name for text in sources(SERVICE, WEB, but=[]).values() for name in starred.findall(text)}
    assert found - NAMES == set()


def test_the_root_holds_only_the_public_api():
    exported = {getattr(getattr(jobyard, name), "__module__", "") for name in jobyard.__all__}
    modules = {f"jobyard.{path.stem}" for path in SERVICE.glob("[!_]*.py")}
    assert modules - exported == {
        "jobyard.control_client",
        "jobyard.running",
        "jobyard.schedule_client",
        "jobyard.version",
        "jobyard.waiting_client",
    }  # `Client.schedules`, and its number


def test_every_file_starts_by_saying_what_it_is():
    silent = [path for path, text in sources(SERVICE, WEB, but=[]).items() if not ast.get_docstring(ast.parse(text))]
    silent += [path for path in (STORE / "functions").rglob("*.sql") if not path.read_text().startswith("-- ")]
    assert silent == []
