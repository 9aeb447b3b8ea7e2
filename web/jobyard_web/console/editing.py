"""Forms that write a job's arguments: to edit a job, to run one again as a copy, and to enqueue a new one.

Arguments are too long for the cookie that takes other forms back to their question, and may hold secrets. So a refusal
draws the form in answer to its POST. Sending that again is harmless: each form is carried out once.
"""

import secrets
from typing import Any
from uuid import UUID

from litestar.di import NamedDependency
from litestar.params import FromPath

from jobyard.errors import InvalidInput, JobyardError, WrongState
from jobyard.operations import editing, enqueueing
from jobyard.operations.declared import Doubt, declared_type, known_types
from jobyard.operations.drafts import Draft
from jobyard.operations.originals import Original, get_original
from jobyard.operations.reading import now
from jobyard.store import by_hand
from jobyard.store.retry_obstacles import callbacks_run
from jobyard.values import exact_json, shape_reader
from jobyard.values.instants import parse_instant
from jobyard.values.parsers import whole_number
from jobyard_web.console.view import Html, View, question

_DOUBTS = ("check", "duplicate", "late", "checkpoints", "callback")
_RESENT = "The same form had been sent already, so it was not carried out again."
_OUTCOMES = {
    "inserted": "Enqueued this job.",
    "resent": _RESENT,
    "replaced": "This job had the same unique key, and has taken the new arguments.",
    "appended": "This job had the same unique key, and has taken the new items.",
}


class _Form:
    def __init__(self, view: View, starts_with: dict[str, object], token: str | None = None) -> None:
        self.view = view
        self.posted = view.request.method == "POST"
        self.token = view.required("form") if self.posted else token or secrets.token_urlsafe(12)
        self.start = {name: "" if value is None else str(value) for name, value in starts_with.items()}
        self.typed = self.start | {name: text for name, text in view.typed.items() if self.posted or name == "reason"}
        self.despite = [name for name in _DOUBTS if self.posted and f"despite_{name}" in self.typed]
        content = sorted((name, self.typed[name]) for name in (*self.start, "forget") if name in view.typed)
        self.request = by_hand.request_key(self.token, view.param("retry"), content)

    @property
    def args(self) -> Any:
        return exact_json.read_typed(self.typed["args"], "The JSON of the arguments")

    async def options(self, *, blank_removes: bool) -> dict[str, object]:
        """Those that are not as the form began."""
        options: dict[str, object] = {}
        for name in ("queue", "tenant", "group", "limit", "unique", "tags", "priority", "run_at"):
            text, start = self.typed.get(name, "").strip(), self.start.get(name)
            # A browser drops the line ends from a field of one line.
            if start is None or text == start.replace("\r", "").replace("\n", "").strip():
                continue
            if not text:
                options |= {name: None} if blank_removes and name in ("tenant", "group", "limit") else {}
            elif name == "priority":
                sign = -1 if text.startswith("-") else 1
                options[name] = sign * whole_number(-100, 100)(text.removeprefix("-"), "The priority")
            elif name == "run_at":
                options[name] = parse_instant(text, "The due time", await now(self.view.pool))
            elif name == "tags":
                options[name] = [tag.strip() for tag in text.split(",") if tag.strip()]
            else:
                options[name] = text.lower() if name == "queue" else text
        return options

    def done(self, job_id: UUID, notice: str, cautions: list[str]) -> Html:
        return self.view.done(" ".join((notice, *cautions)), good=not cautions, to=f"/jobs/{job_id}")

    async def answer(self, template: str, problem: JobyardError | None, **context: object) -> Html:
        """Draw the form, unless it has been carried out before."""
        if self.posted and (job_id := await by_hand.job_of_request(self.view.pool, self.request)):
            return self.done(job_id, _RESENT, [])
        await self.view.look()
        doubts = {*self.despite, *([problem.about] if isinstance(problem, Doubt) else ())}
        status = 200 if problem is None else 409 if isinstance(problem, WrongState) else 400
        return self.view.draw(
            f"editing/{template}", status=status, form=self, problem=problem, doubts=doubts, **context
        )

    async def answer_about(self, job: Original, template: str, problem: JobyardError | None, **context: object) -> Html:
        """If the job allows no such form, its own page says why. What was typed is never thrown away."""
        if problem and not self.posted:
            return self.view.done(str(problem), good=False, to=f"/jobs/{job.id}")
        cautions = job.type.cautions(job.row["queue"])
        return await self.answer(template, problem, job=job, declared=job.type, cautions=cautions, **context)

    def refuse_if_outdated(self, draft: Draft) -> None:
        """The numbers of its masks would mean other secrets. So the form starts anew, and shows what was typed."""
        if self.posted and self.view.param("version") != draft.version:
            self.typed |= {"args": draft.text, "outdated": self.typed["args"]}
            raise WrongState("The arguments have changed since you looked, so nothing was done. Here they are now.")


@question("/jobs/{job_id:str}/edit")
async def edit(view: NamedDependency[View], job_id: FromPath[str]) -> Html:
    job, problem = await get_original(view.pool, job_id), None
    form = _Form(view, {"args": job.draft.text})
    try:
        form.refuse_if_outdated(job.draft)
        editing.refuse_unless_editable(job.row)
        if form.posted:
            return await _save(view, form, job)
    except (InvalidInput, WrongState) as refusal:
        problem = refusal
    return await form.answer_about(
        job,
        "edit.html",
        problem,
        consequences=editing.consequences(job),
        callbacks=await callbacks_run(view.pool, [job.id] if job.row["workflow_id"] else []),
    )


async def _save(view: View, form: _Form, job: Original) -> Html:
    edited = await editing.edit_job(
        await view.operator(),
        job,
        form.args,
        retry=view.param("retry") == "yes",
        forget="forget" in form.typed,
        despite=form.despite,
        seen=view.seen,
        request=form.request,
    )
    if edited is None:
        return form.done(job.id, _RESENT, [])
    stays = " It stays a dead letter until you retry it." if job.row["dead_letter"] else ""
    return form.done(
        job.id, f"Saved the changes.{' The job is due now.' if edited.retried else stays}", edited.cautions
    )


@question("/jobs/{job_id:str}/copy")
async def copy(view: NamedDependency[View], job_id: FromPath[str]) -> Html:
    job, problem = await get_original(view.pool, job_id), None
    row = job.row
    own = {name: row[name] for name in ("queue", "tenant", "priority")}
    own |= {"group": row["group_key"], "limit": row["limit_key"]}
    copies = await enqueueing.copies_of(view.pool, job)
    # Operators who open the form together share a token, and so make one copy.
    token = f"{job.id.hex}-{copies[0].id if copies else (await now(view.pool)).date()}"
    form = _Form(view, {"args": job.draft.text, "run_at": None, **own}, token)
    try:
        form.refuse_if_outdated(job.draft)
        enqueueing.refuse_unless_finished(job)
        if form.posted:
            if view.seen and row["changed_at"] > view.seen:
                raise WrongState("The job has run again since you looked, so no copy was made.")
            by, options = await view.operator(), await form.options(blank_removes=True)
            sent = await enqueueing.copy_job(by, job, form.args, options, despite=form.despite, request=form.request)
            return form.done(sent.id, _OUTCOMES[sent.outcome], sent.cautions)
    except (InvalidInput, WrongState) as refusal:
        problem = refusal
    return await form.answer_about(job, "copy.html", problem, consequences=enqueueing.consequences_of_copy(job, copies))


@question("/jobs/new")
async def new(view: NamedDependency[View]) -> Html:
    try:
        declared = await declared_type(view.pool, view.required("type"))
    except InvalidInput as mistake:
        wrong, types = view.param("type") and mistake, await known_types(view.pool)
        await view.look()
        return view.draw("editing/choose.html", status=400 if wrong else 200, types=types, problem=wrong)
    own, problem = dict[str, Any](declared.newest.options), None
    start = {"args": exact_json.to_edit(shape_reader.blank(declared.newest.parameters)), "queue": declared.queue}
    keys = {"group": own.get("group"), "limit": own.get("limit") and own["limit"].key, "unique": None}
    keys["tenant"] = own.get("tenant")
    form = _Form(view, {**start, **keys, "tags": None, "priority": own.get("priority", 0), "run_at": None})
    try:
        if form.posted:
            by, options = await view.operator(), await form.options(blank_removes=False)
            args = exact_json.read_object(form.typed["args"].strip() or "{}", "The JSON of the arguments")
            sent = await enqueueing.enqueue_job(by, declared, args, options, despite=form.despite, request=form.request)
            if sent.outcome in ("duplicate", "rejected"):
                raise enqueueing.duplicate(sent)
            return form.done(sent.id, _OUTCOMES[sent.outcome], sent.cautions)
    except InvalidInput as refusal:
        problem = refusal
    cautions = [*enqueueing.gaps(declared), *declared.cautions(form.typed["queue"].strip().lower() or declared.queue)]
    return await form.answer(
        "new.html", problem, declared=declared, cautions=cautions, policies=enqueueing.policies(declared)
    )


ROUTES = [new, edit, copy]
