import json

from jobyard import chain
from tests.operations.scenes import echo, fail
from tests.support import eventually


async def test_a_failed_workflow_is_listed_shown_retried_and_cancelled(spawn, url, yard, sql, start_worker):
    async def run(*arguments, status=0):
        command = spawn(*arguments, url=url)
        assert await command.exits() == status, command.output
        return command.output

    worker = await start_worker(fail)
    sent = await yard.enqueue(chain(fail.bind(), echo.bind(), name="import"))
    await eventually(lambda: sql.fetchval("SELECT state = 'failed' FROM jobyard.workflow"))
    worker.stop()
    await worker.task

    [listed] = json.loads(await run("workflows", "list", "--state=failed", "--json"))["items"]
    assert (listed["id"], listed["jobs"]) == (str(sent.id), {"failed": 1, "waiting": 1})
    dead, held = json.loads(await run("workflows", "show", sent.id, "--json"))["graph"]["children"]
    assert f"jobyard jobs retry {dead['job_id']}" in await run("jobs", "show", held["job_id"])
    assert json.loads(await run("workflows", "retry", sent.id, "--json")) == {"changed": [dead["job_id"]]}
    assert "Pass --yes" in await run("workflows", "cancel", sent.id, status=1)
    await run("workflows", "cancel", sent.id, "--yes")
    assert "import is cancelled" in await run("workflows", "show", sent.id)
