import json

import pytest

from tests.joins.stage import WORKER, Stage
from tests.operations.conftest import pool

__all__ = ["pool"]


@pytest.fixture
async def stage(yard, sql, pool):
    # Or a web server would rescue the jobs.
    worker = {"id": WORKER, "name": "stage", "host": "here", "pid": 1, "version": "0", "state": "running"}
    worker |= {"concurrency": 1, "queues": {}, "types": [], "lost_after": "1 hour"}
    await sql.execute("SELECT jobyard.register_worker($1)", json.dumps(worker))
    return Stage(yard, sql, pool)
