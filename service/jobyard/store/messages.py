"""Messages to jobs: sent on jobyard's connection, inside the caller's transaction, or by an operator."""

from dataclasses import dataclass, field
from uuid import UUID

import msgspec

from jobyard.checkpoint_info import Sent
from jobyard.errors import InvalidInput, NotFound, WrongState
from jobyard.job import Call
from jobyard.store.audit import Operator
from jobyard.store.connect import user_transaction
from jobyard.store.connect.database import DEADLINE, Pool
from jobyard.store.new_job import describe
from jobyard.values import checks, exact_json, secret_paths, storable

_SEND = (
    "SELECT CAST(to_job AS text), outcome FROM jobyard.send_to("
    "CAST(CAST($1 AS text) AS uuid), CAST(CAST($2 AS text) AS json), CAST($3 AS text),"
    " CAST(CAST($4 AS text) AS json), CAST($5 AS text), CAST(CAST($6 AS text) AS json), {})"
)
_ALONE, _WITHIN = _SEND.format("false"), _SEND.format("true")
_WAIT_FOR_SENDERS = 60  # A repeat waits for any open transaction that has sent the same idempotency key.


@dataclass(frozen=True)
class Message:
    """A message that has passed the checks, so that sending it cannot spoil a transaction."""

    name: str
    data: str = field(repr=False)
    """As JSON."""
    idempotency_key: str | None = None
    secrets: str | None = None

    def __post_init__(self) -> None:
        checks.key(self.name, "A message's name")
        if self.idempotency_key is not None:
            checks.key(self.idempotency_key, "The idempotency key")

    @classmethod
    def of(cls, name: str, data: object, idempotency_key: str | None) -> "Message":
        """From a Python value, with the secrets that its classes declare."""
        plain = storable.to_plain(data, "The message", reveal=True)
        paths = list(dict.fromkeys(secret_paths.held_by(plain, data)))
        secrets = msgspec.json.encode(paths).decode() if paths else None
        return cls(name, storable.to_json(plain, "The message").decode(), idempotency_key, secrets)

    @classmethod
    def typed(cls, name: str, data: str | bytes, idempotency_key: str | None) -> "Message":
        """From the JSON that a person wrote, with every digit of its numbers."""
        value = exact_json.read_typed(data, "The message")
        return cls(name.strip(), storable.to_json(value, "The message").decode(), idempotency_key)


async def send_alone(pool: Pool, to: UUID | str | Call, message: Message) -> Sent:
    if pool.joins_transactions:
        [row] = await pool.fetch_within(_WITHIN, *_parameters(to, message))
    else:
        [row] = await pool.fetch(_ALONE, *_parameters(to, message), deadline=DEADLINE + _WAIT_FOR_SENDERS)
    return _sent(*row)


async def send_within(conn: object, schema: str, to: UUID | str | Call, message: Message) -> Sent:
    [row] = await user_transaction.fetch(conn, schema, _WITHIN, *_parameters(to, message))
    return _sent(*row)


async def send_by_hand(by: Operator, to: UUID, message: Message, masked_name: str, answers: int | None) -> Sent:
    """The audit trail gets its name, and never its data."""
    by = await (await by.about_job(to)).about_new_job({"args": msgspec.Raw(message.data)})
    outcome, _ = await by.act(
        "job.send",
        None,
        "jobyard.send_by_hand($1, $2, $3, $4, $5)",
        *(to, message.name, message.data, message.idempotency_key, answers),
        changed="result = 'sent'",
        jobs="ARRAY[$1]",
        detail={"name": masked_name},
    )
    return _sent(str(to), outcome)


def _parameters(to: UUID | str | Call, message: Message) -> tuple[str | None, ...]:
    address = (None, _request(to)) if isinstance(to, Call) else (str(checks.job_id(to)), None)
    return *address, message.name, message.data, message.idempotency_key, message.secrets


def _request(call: Call) -> str:
    job = describe(call)
    if job.on_conflict is None:
        raise InvalidInput(f"This call to {job.type} has no unique key. Give it the same unique= option.")
    return msgspec.json.encode(job).decode()


def _sent(job_id: str, outcome: str) -> Sent:
    match outcome:
        case "sent" | "repeated":
            return Sent(UUID(job_id), repeated=outcome == "repeated")
        case "not_found":
            raise NotFound(
                f"There is no job {job_id}, so nothing was sent. "
                "It may have been deleted, be past retention, or be in a transaction that has not committed."
            )
        case "finished":
            raise WrongState(f"Job {job_id} has finished, so nothing was sent. If it is to go on, retry it first.")
        case "stale":
            raise WrongState("Since you looked, the job has had that message or has stopped waiting. Nothing was sent.")
        case "no_job":
            raise WrongState(
                "No unfinished job has this call's unique key, so nothing was sent. "
                "It has finished, has not been enqueued, or has another tenant than this call."
            )
    raise WrongState(
        f"Job {job_id} and at least one more have this call's unique key, so nothing was sent. Send it by id."
    )
