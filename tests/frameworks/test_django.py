"""A Django app enqueues in its requests' transactions, and its handlers complete in theirs."""

import os
import subprocess
import sys

from tests.support.processes import ROOT

SHOP = "tests.frameworks.django_shop"


async def test_an_order_and_its_job_commit_together_and_it_is_charged_once(url, yard, sql, spawn):
    command, environment = [sys.executable, "-m", SHOP, "tea", "sold-out", "jam"], {"JOBYARD_DATABASE_URL": url}
    printed = subprocess.check_output(command, cwd=ROOT, env=os.environ | environment, text=True)
    assert printed == "201 500 201\nconn is Django's connection to sqlite. Pass the one to PostgreSQL.\n"

    assert await spawn("worker", f"{SHOP}:worker", "--once", url=url, cwd=ROOT).exits() == 0
    assert dict(await sql.fetch("SELECT item, charges FROM shop_order")) == {"tea": 1, "jam": 1}
    jobs = [await yard.get(row["id"]) for row in await sql.fetch("SELECT id FROM jobyard.jobs")]
    endings = [(each.result, [error.type for error in each.errors]) for each in jobs]
    assert endings == [("charged", ["InvalidInput", "ValueError"])] * 2
