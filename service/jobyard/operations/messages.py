"""A message that an operator sends by hand, from the console or the shell."""

from uuid import UUID

from jobyard.checkpoint_info import Sent
from jobyard.operations.checkpoints import awaited_checkpoints
from jobyard.operations.job_rows import get_row
from jobyard.operations.payloads import Payloads
from jobyard.store import messages
from jobyard.store.audit import Operator
from jobyard.values import checks

_MOST_WAITS = 1000


async def send_by_hand(
    by: Operator, job_id: UUID, message: messages.Message, answers: int | None = None
) -> tuple[Sent, list[str]]:
    """Also returns a caution if the job waits for other names only, since a misspelt one would be kept in silence.

    `answers` is the number of the checkpoint that it is for.
    """
    name = Payloads(await get_row(by.pool, job_id)).masker.text(message.name)
    asked = [each.message for each in (await awaited_checkpoints(by.pool, job_id, _MOST_WAITS)).items if each.awaited]
    sent = await messages.send_by_hand(by, job_id, message, name, answers)
    if answers or name in asked or not (other := next(filter(None, asked), None)):
        return sent, []
    return sent, [f"The job waits for {checks.shown(other)}. It keeps {checks.shown(name)} in case it asks for that."]
