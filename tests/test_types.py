"""What a type checker makes of a program that uses jobyard."""

import re
import subprocess
import sys

from tests.support.processes import ROOT

PROGRAM = """
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from jobyard import Client, Context, SyncClient, chain, job
from jobyard.testing import SyncRecordingClient

@dataclass
class Deps:
    sender: str

@job("email", queue="mail")
async def email(ctx: Context[Deps], user: int, template: str = "welcome") -> str:
    print(ctx.deps.sendr)  # attr-defined
    return ctx.deps.sender

@job("other", qeue="mail")  # call-arg
def other(ctx: Context) -> None: ...

call = email.bind(7, template="bye").options(delay=timedelta(1), group="g")
email.bind("7")  # arg-type
email.bind()  # call-arg
email.bind(7, templat="bye")  # call-arg
call.options(dealy=timedelta(1))  # call-arg
call.options(delay=5)  # arg-type

def follow(ctx: Context) -> None:
    ctx.follow_up(call)
    ctx.follow_up(chain(call, chain()))
    ctx.follow_up(email)  # arg-type
    chain(call).steps[0].args  # union-attr

async def main(client: Client) -> UUID:
    await client.enqueue(email)  # arg-type
    return (await client.enqueue(call)).id

yard: SyncClient = SyncRecordingClient(pool_size=2)
sent: UUID = yard.enqueue(call).id
names: list[str] = [each.name for each in yard.schedules.list(tag="t")]
SyncClient(pool_size="2")  # arg-type
yard.enqueue(email)  # arg-type
yard.enqueue(call, connection=None)  # call-arg
yard.get(sent).stat  # attr-defined
anything = yard.result(sent, timeout=None).whatever
yard.result(sent, timeout=None, type=int | None).real  # union-attr
yard.list_jobs(queue="mail").items[0].stat  # attr-defined
yard.count_jobs(queu="mail")  # call-arg
yard.schedules.pause(7)  # arg-type
"""


def test_wrong_arguments_options_and_dependencies_are_rejected_and_right_ones_accepted(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", str(tmp_path / "program.py")]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    found = {int(line): code for line, code in re.findall(r"program.py:(\d+): error: .*\[([\w-]+)\]", report)}
    marked = {n: line.split("# ")[1] for n, line in enumerate(PROGRAM.split("\n"), 1) if "# " in line}
    assert found == marked, report
