"""Where the Python and JavaScript SDKs differ from the specification and from Ruby's."""

import pytest

from jobyard_web.ojs.graph import in_layers
from tests.ojs.dialects import step


@pytest.fixture
def sdk(caller):
    return caller(OJS_Version="1.0")


async def test_only_an_sdk_gets_the_content_type_and_the_queue_field_that_it_needs(sdk, api):
    theirs, plain = [await each.http.get("/queues/mail/stats") for each in (sdk, api)]
    assert "application/json" in theirs.headers["Content-Type"]
    assert (plain.headers["Content-Type"], plain.headers["Vary"]) == ("application/openjobspec+json", "OJS-Version")
    assert (theirs.json()["queue"], theirs.json()["stats"]["available"]) == ("mail", 0)
    assert plain.json()["queue"]["name"] == "mail"


async def test_a_unique_key_names_dimensions_for_python_and_arguments_for_javascript(sdk):
    by_dimension, by_name = {"key": ["type", "queue", "args"]}, {"key": ["user"], "on_conflict": "ignore"}
    await sdk.enqueue({"user": 1}, unique=by_dimension)
    await sdk.enqueue({"user": 1}, unique=by_dimension, queue="other")
    again = {"type": "test.job", "args": [{"user": 1.0}], "options": {"unique": by_dimension}}
    await sdk.refused("POST /jobs", again, status=409)
    first = await sdk.enqueue({"user": 2, "n": 1}, unique=by_name)
    met = await sdk.enqueue({"user": 2, "n": 2}, unique=by_name)
    assert (met["id"], met["args"], met["deduplicated"]) == (first["id"], first["args"], True)


async def test_pythons_graphs_run_in_the_order_of_their_dependencies(sdk):
    def graph(**needs):
        steps = [step(name, id=f"step-{name}", depends_on=[f"step-{n}" for n in on]) for name, on in needs.items()]
        return {"name": "graph", "steps": steps}

    flow = (await sdk("POST /workflows", graph(d="bc", a="", b="a", c="a")))["workflow"]
    assert [(each["id"], each.get("depends_on")) for each in flow["steps"][:2]] == [
        ("step-a", None),
        ("step-b", ["step-a"]),
    ]
    assert await sdk.drain() == [["a"], ["b", "c"], ["d"]]

    batch = graph(a="", b="", done="ab", failed="ab") | {"options": {"priority": 5}}
    for callback, role in zip(batch["steps"][2:], ("on_complete", "on_failure"), strict=True):
        callback["options"] = {"callback_type": role}
    assert (await sdk("POST /workflows", batch))["workflow"]["type"] == "batch"
    for job in await sdk.fetch(count=2):
        await sdk.ack(job, result=job["type"])
    [callback] = await sdk.fetch(count=2)
    assert (callback["type"], callback["parent_results"], callback["priority"]) == ("done", ["a", "b"], 5)

    for broken, cause in ((graph(a="b", b="a"), "depends on itself"), (graph(a="z"), "is no step")):
        assert cause in (await sdk.refused("POST /workflows", broken, status=400))["message"]


def test_unconnected_parts_of_a_graph_do_not_wait_for_one_another():
    assert in_layers({"a": [], "x": [], "b": ["a"], "y": ["x"], "c": ["a", "b"]}, "steps") == [
        [["a"], ["b"], ["c"]],
        [["x"], ["y"]],
    ]


async def test_javascripts_steps_heartbeats_and_progress_are_understood(sdk, yard):
    options = {"retry": {"maxAttempts": 7, "initialInterval": "PT3S", "jitter": False}, "timeout_ms": 60_000}
    await sdk("POST /workflows", {"type": "group", "jobs": [step("a", options=options)]})
    [job] = await sdk.fetch(count=10, worker_id="js-1", visibility_timeout_ms=30_000)
    assert (job["max_attempts"], job["timeout_ms"], "timeout" in job) == (7, 60_000, False)
    beat = {"worker_id": "js-1", "state": "running", "active_jobs": 1, "active_job_ids": [job["id"]], "concurrency": 25}
    assert (await sdk("POST /workers/heartbeat", beat))["jobs_extended"] == [job["id"]]
    assert (await sdk("GET /admin/workers/js-1"))["concurrency"] == 25

    await sdk("POST /workers/progress", {"job_id": job["id"], "percentage": 40, "message": "rows", "data": {"n": 4}})
    said = await sdk(f"PUT /jobs/{job['id']}/progress", {"progress": 0.1, "checkpoint": {"row": 4}})
    assert (said["progress"], said["message"], said["data"]) == (0.4, "rows", {"n": 4}), "It never goes back."
    assert (await yard.get(job["id"])).progress.fraction == 0.4
    assert (await sdk.nack(job, details={"stack": "Error: no\n  at run"}))["retry_delay_ms"] == 3000
    job = await sdk.get(job)
    assert (job["error"]["backtrace"], job["last_checkpoint"]) == (["Error: no", "  at run"], {"row": 4})
