"""What the tests of waiting jobs share."""

from datetime import timedelta

from tests.support import eventually, reaches

HOUR = timedelta(hours=1)


async def waits_for(sql, sent, what):
    query = "SELECT waits_for FROM jobyard.live_job WHERE id = $1"

    async def waiting():
        return await sql.fetchval(query, sent.id) == what

    await eventually(waiting)


async def checkpoints(sql, sent):
    rows = await sql.fetch("SELECT name, state FROM jobyard.checkpoint WHERE job_id = $1 ORDER BY number", sent.id)
    return [tuple(row) for row in rows]


async def result(yard, sent):
    return (await reaches(yard, sent, "completed")).result
