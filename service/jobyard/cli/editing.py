"""Commands that change a job's arguments: `jobyard jobs edit` and `jobyard jobs copy`."""

import copy
import sys
from collections.abc import Callable, Sequence
from typing import Any

import click

from jobyard.cli.bulk import asking_about_callbacks, despite_flag
from jobyard.cli.enqueue import caution, delay_flag, doubt_flags, overruled, read_options, run_at_flag, text_of
from jobyard.cli.operating import Report, action_command, confirm, yes_flag
from jobyard.errors import InvalidInput, JobyardError
from jobyard.operations import editing, enqueueing
from jobyard.operations.drafts import Draft
from jobyard.operations.originals import get_original
from jobyard.store.audit import Operator
from jobyard.values import exact_json


def _change_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    for flag in (
        click.option("--print", "printing", is_flag=True, help="Only print the arguments, as ARGS takes them."),
        click.option("--unset", multiple=True, metavar="FIELD", help="Remove a field. May be repeated."),
        click.option(
            *("--set", "sets"),
            multiple=True,
            metavar="FIELD=JSON",
            help="""Change one field, as in amount=12 or 'items[2].sku="A-1"'. May be repeated.""",
        ),
        click.argument("args", required=False),
        click.argument("job_id", metavar="ID"),
    ):
        command = flag(command)
    return command


@click.command()
@_change_flags
@click.option("--retry/--no-retry", default=None, help="Make it due now. Default: only if it has failed.")
@click.option("--forget-saved", is_flag=True, help="Drop the state and progress that its attempts have saved.")
@doubt_flags
@click.option("--despite-late", is_flag=True, help="Go ahead though an HTTP worker may yet answer for it.")
@click.option("--despite-checkpoints", is_flag=True, help="Go ahead though it has checkpoints from the old arguments.")
@despite_flag
@action_command
async def edit(
    by: Operator,
    job_id: str,
    args: str | None,
    sets: tuple[str, ...],
    unset: tuple[str, ...],
    printing: bool,
    retry: bool | None,
    forget_saved: bool,
    despite_callback: bool,
    **doubts: bool,
) -> Report:
    """Change a dead letter's or a waiting job's arguments. It keeps its id, its turn and its workflow.

    ARGS is all of the new arguments as JSON, or - to read them from standard input. With no ARGS, --set or --unset,
    this opens your editor. A mask that is left as it is keeps its secret.
    """
    job = await get_original(by.pool, job_id)
    editing.refuse_unless_editable(job.row)
    if printing:
        return _printed(job.draft)
    saved = ["It keeps the state that it saved under the old arguments. To drop that, pass --forget-saved."]
    caution([*editing.consequences(job), *(saved if job.row["saved"] and not forget_saved else ())])
    retrying = job.row["state"] in ("discarded", "retryable") if retry is None else retry
    written = None
    if args is None and not (sets or unset or forget_saved):
        args = written = _from_editor(job.draft)

    async def save(despite_callback: bool) -> editing.Edited | None:
        typed = _changed(job.draft, args, sets, unset)
        with overruled(doubts) as despite:
            despite += ["callback"] * despite_callback
            return await editing.edit_job(by, job, typed, retry=retrying, forget=forget_saved, despite=despite)

    try:
        edited = await asking_about_callbacks(save, despite_callback)
    except JobyardError:
        if written:
            caution(["This is what you wrote:", *written.rstrip().split("\n")])
        raise
    assert edited
    caution(edited.cautions)
    changed = f" Changed: {edited.fields}." if edited.fields else ""
    return Report(
        {"id": job.id, "changed": edited.fields, "retried": edited.retried},
        [f"{'Edited and retried' if edited.retried else 'Edited'} {job.id}.{changed}"],
    )


@click.command("copy")
@_change_flags
@click.option("--queue", help="Its queue. Like the next four, it is the original's by default.")
@click.option("--priority", type=int, help="From -100 to 100. Higher runs first.")
@click.option("--tenant", help="Whom it is for. The tenants of a queue share it fairly.")
@click.option("--group", help="Jobs of one group run one at a time, in order.")
@click.option("--limit-key", metavar="KEY", help="The key of a limit that it shares with other jobs.")
@delay_flag
@run_at_flag
@doubt_flags
@yes_flag
@action_command
async def copy_(
    by: Operator,
    job_id: str,
    args: str | None,
    sets: tuple[str, ...],
    unset: tuple[str, ...],
    printing: bool,
    yes: bool,
    **given: Any,
) -> Report:
    """Run a finished job again as a new one, and print its id. ARGS, --set and --unset are as for edit."""
    job = await get_original(by.pool, job_id)
    enqueueing.refuse_unless_finished(job)
    if printing:
        return _printed(job.draft)
    typed = _changed(job.draft, args, sets, unset)
    with overruled(given) as despite:
        options = await read_options(by.pool, given)
        consequences = enqueueing.consequences_of_copy(job, await enqueueing.copies_of(by.pool, job))
        confirm(f"Run {job.row['type']} {job.id} again as a copy?", yes, consequences)
        sent = await enqueueing.copy_job(by, job, typed, options, despite=despite)
    caution(sent.cautions)
    return Report({"id": sent.id, "copy_of": job.id}, [str(sent.id)])


def _printed(draft: Draft) -> Report:
    return Report(draft.masked, draft.text.split("\n"))


def _from_editor(draft: Draft) -> str:
    if not sys.stdin.isatty():
        raise click.UsageError("Give the new arguments as ARGS, or change some with --set or --unset.")
    return click.edit(f"{draft.text}\n", extension=".json", require_save=False) or ""


def _changed(draft: Draft, args: str | None, sets: Sequence[str], unset: Sequence[str]) -> Any:
    typed = copy.deepcopy(draft.masked) if args is None else exact_json.read_typed(text_of(args), "ARGS")
    for setting in sets:
        name, equals, text = setting.partition("=")
        if not equals:
            raise InvalidInput("--set takes a field, an equals sign and a value, as in amount=12.")
        holder, key = _holder(typed, name.strip(), may_add=True)
        try:
            holder[key] = exact_json.read_typed(text, f"The value of {name.strip()}")
        except InvalidInput as error:
            raise InvalidInput(f"""{error} A string needs its quotes, as in --set 'name="Ada"'.""") from None
    # From the back, so that each index means the item that it meant at the start.
    found = {name.strip(): _holder(typed, name.strip(), may_add=False) for name in unset}
    for holder, key in sorted(found.values(), key=lambda each: -each[1] if isinstance(each[1], int) else 0):
        del holder[key]
    return typed


def _holder(typed: Any, name: str, *, may_add: bool) -> tuple[Any, Any]:
    place = exact_json.place_named(name)
    reached, holder = exact_json.follow(typed, place[:-1])
    is_new = may_add and isinstance(holder, dict) and isinstance(place[-1], str)
    if reached != place[:-1] or not (is_new or place[-1] in exact_json.items_of(holder)):
        raise InvalidInput(f"The arguments have no field {exact_json.name_of(place)}. To see them, pass --print.")
    return holder, place[-1]
