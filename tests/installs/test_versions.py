"""jobyard installs beside an app's own packages, and works on its oldest dependencies and on the newest Python."""

import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.installs.environments import HERE, lines_of, run, uv
from tests.support.processes import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
FOR_THE_TESTS = (
    "attrs",
    "httpx",
    "hypothesis",
    "pydantic",
    "pytest",
    "pytest-asyncio",
    "pytest-timeout",
    "pytest-xdist",
)
# Between them they reach every dependency.
CORE = (
    "access/test_login.py",
    "cli/test_operator_commands.py",
    "clients/test_lookups.py",
    "clients/test_names_and_results.py",
    "clients/test_transactions.py",
    "demo/test_reloading.py::test_it_can_be_stopped_while_it_waits_for_a_fix",
    "ojs/test_one_engine.py",
    "operations/test_causes.py",
    "schedule/test_words.py",
    "telemetry/test_metrics.py",
    "telemetry/test_traces.py::test_both_signals_arrive_over_grpc",
    "telemetry/test_traces.py::test_each_attempt_is_its_own_trace_linked_to_the_enqueue",
    "test_client.py",
    "test_job.py",
    # These two depend on private names of asyncio.
    "waiting/test_handlers.py::test_a_refund_that_fails_in_a_task_group_is_tried_again",
    "waiting/test_handlers.py::test_branches_go_as_far_as_they_can_before_the_job_is_suspended",
    "web/test_pages.py",
    "worker/test_middleware_sees.py",
)


def floors():
    for needed in map(Requirement, PROJECT["dependencies"] + PROJECT["optional-dependencies"]["psycopg"]):
        lowest = [f"=={each.version}" for each in needed.specifier if each.operator == ">="]
        assert lowest or needed.name == "tzdata", f"{needed.name} has no floor."
        yield f"{needed.name}[{','.join(needed.extras)}]{''.join(lowest)}"


def run_the_core_tests(user):
    assert user.run("python -c 'import jobyard; print(jobyard.__file__)'").startswith(str(user.venv))
    options = ("-q", "--tb=short", "--maxfail=3", "-p", "no:cacheprovider", f"--basetemp={user.folder}/tmp")
    quick = "not a_terminal_is_asked and not a_supervisor"
    run("python", "-m", "pytest", *options, "-k", quick, *(f"tests/{path}" for path in CORE), cwd=ROOT, env=user.env)


def test_the_core_tests_pass_on_the_floors(installed):
    # On SQLAlchemy 2.0, an app's plain postgresql:// URL means psycopg2.
    run_the_core_tests(installed(*floors(), *lines_of(HERE / "floors.txt"), "psycopg2-binary", *FOR_THE_TESTS))


@pytest.mark.parametrize(
    "theirs",
    [
        "sqlalchemy==2.0.44 alembic==1.13.3",
        "fastapi-users[sqlalchemy]==15.0.5 fastapi-users-db-sqlalchemy==7.0.0",
        "opentelemetry-instrumentation-fastapi==0.67b1",
        "opentelemetry-instrumentation-asyncpg==0.66b2",
        "opentelemetry-instrumentation-django==0.58b0 opentelemetry-instrumentation-sqlalchemy==0.58b0",
        "logfire==6.2.0",
        "azure-monitor-opentelemetry==1.8.12",
    ],
)
def test_it_resolves_beside(theirs, wheel):
    # The rest is left open. A new release can only add to the resolver's choices, and nothing is installed.
    wanted = "\n".join([f"jobyard[psycopg] @ {wheel.as_uri()}", *theirs.split()])
    uv("pip", "compile", "--python", sys.executable, "--only-binary=:all:", "-", input=wanted)


# Apart from the other long test, so that one process is not handed both.
def test_the_core_tests_pass_on_the_newest_python(installed):
    run_the_core_tests(installed("psycopg[binary]", *FOR_THE_TESTS, newest_python=True))
