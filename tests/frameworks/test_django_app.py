"""With `jobyard.django` installed, a project's commands, workers and tests use its own database and connections."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from jobyard import job
from jobyard.store import sandbox
from jobyard.store.connect.database import AsyncPool, Database
from tests.support import reaches

MANAGE = [sys.executable, Path(__file__).with_name("django_site") / "manage.py"]


@pytest.fixture
def manage(tmp_path):
    """It runs in another folder than the project's."""

    def run(url, *arguments, succeeds=True, **variables):
        environment = os.environ | {"DATABASE_URL": url} | variables
        done = subprocess.run([*MANAGE, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def by_name(name):
    @job(name)
    def stand_in(ctx, **arguments): ...

    return stand_in


async def rows_by_table(sql):
    tables = await sql.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'jobyard'")
    return {name: await sql.fetchval(f"SELECT count(*) FROM jobyard.{name}") for (name,) in tables}


async def test_a_projects_tests_pass_and_leave_the_real_database_alone(url, sql, manage):
    before = await rows_by_table(sql)
    tests = "test", "--noinput", "shop.checks_of_testing"
    assert "Ran 25 tests" in manage(url, *tests, "--exclude-tag=alone", JOBYARD_DATABASE_URL=url)
    assert "Ran 2 tests" in manage(url, *tests, "--tag=alone", JOBYARD_DATABASE_URL=url)
    assert await rows_by_table(sql) == before


async def test_emptying_leaves_what_migrating_does(url, sql, yard):
    fresh = await rows_by_table(sql)
    await yard.enqueue(by_name("order").bind().options(unique=True, group="g"))
    await yard.pause("default")
    pool = AsyncPool(Database.at(url), "sandbox", 1)
    await sandbox.empty(pool)
    pool.close()
    assert await rows_by_table(sql) == fresh


async def test_no_kind_of_handler_fails_for_a_cut_connection_or_waits_for_anothers(url, yard, sql, tmp_path):
    await sql.execute("CREATE TABLE shop_order (id serial PRIMARY KEY, item text)")
    command = [*MANAGE, "jobyard", "worker", "--processes=1", "--metrics-port=0", "--settings=mysite.settings"]

    async def backends():
        found = []
        for kind in ("sync", "async", "child"):
            found += (await reaches(yard, await yard.enqueue(by_name(f"backend.{kind}").bind()), "completed")).result
        return set(found)

    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"DATABASE_URL": url}) as worker:
        try:
            first = await backends()
            cut = await sql.fetch("SELECT pg_terminate_backend(pid, 30000) FROM unnest($1::int[]) pid", first)
            assert all(was_open for (was_open,) in cut)
            assert first.isdisjoint(await backends())
            for sent in await yard.enqueue_many(by_name("meet").bind(item=item) for item in "ab"):
                await reaches(yard, sent, "completed")
        finally:
            worker.terminate()
    assert worker.returncode == 0


async def test_migrate_and_commands_follow_the_settings_and_the_assumed_role(url, sql, manage):
    role = f"{await sql.fetchval('SELECT current_database()')} owner"
    await sql.execute(f'CREATE ROLE "{role}" SUPERUSER')
    site = {
        "SITE_OPTIONS": json.dumps({"assume_role": role, "isolation_level": 4, "server_side_binding": True}),
        "SITE_JOBYARD": json.dumps({"SCHEMA": "queue", " concurrency": 3}),
    }
    assert "Run: manage.py migrate" in manage(url, "jobyard", "worker", "--metrics-port=0", succeeds=False, **site)
    manage(url, "migrate", **site)
    await sql.execute("ALTER TABLE queue.live_job ADD enqueued_as text DEFAULT current_user")
    manage(url, "jobyard", "jobs", "enqueue", "imported", **site)
    assert await sql.fetchval("SELECT enqueued_as FROM queue.live_job") == role
    shown = json.loads(manage(url, "jobyard", "config", "--json", **site))["settings"]
    assert shown["concurrency"] == {"value": 3, "source": "Django's settings"}


def test_mistakes_in_the_settings_are_named(url, manage):
    elsewhere = url.replace("/test_", "/other_")
    said = manage(url, "check", succeeds=False, SITE_JOBYARD='{"CONCURENCY": 3}', JOBYARD_DATABASE_URL=elsewhere)
    assert "no setting 'concurency'. Did you mean 'concurrency'?" in said
    assert "JOBYARD_DATABASE_URL is postgresql://postgres@/other_" in said
    said = manage(url, "jobyard", "worker", succeeds=False, SITE_JOBYARD='{"DATABASE": "defualt"}')
    assert "must be a key of DATABASES. Did you mean 'default'?" in said
