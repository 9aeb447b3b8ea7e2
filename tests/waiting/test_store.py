"""Messages, waits and wake-ups in the store."""

from uuid import uuid4

SEND = "SELECT jobyard.send_message($1, $2, $3, $4)"


async def test_a_message_is_stored_once_for_its_key_and_only_for_an_unfinished_job(yard, sql):
    job = await sql.fetchval("SELECT jobyard.enqueue('order', '{}')")
    assert [await sql.fetchval(SEND, job, "go", "1", key) for key in ("k", "k", None)] == ["sent", "repeated", "sent"]
    await yard.cancel(job)
    assert [await sql.fetchval(SEND, job, "go", "1", key) for key in ("k", None)] == ["repeated", "finished"]
    assert await sql.fetchval(SEND, uuid4(), "go", "1", None) == "not_found"
    assert await sql.fetchval("SELECT count(*) FROM jobyard.message") == 2
