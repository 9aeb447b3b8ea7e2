"""Jinja environment, in which every value is escaped and a misspelt name is an error."""

import zlib
from datetime import datetime
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

from jobyard.checkpoint_info import WAIT_NAMES
from jobyard.info import state_name
from jobyard.operations import checkpoint_words, checkpoints, wording
from jobyard.operations.backlog import WAITS
from jobyard.operations.job_logs import heading, readable
from jobyard.operations.objectives import Met
from jobyard.operations.payloads import as_json
from jobyard.operations.snapshot import jobs_by_state
from jobyard.operations.throughput import MOST_TYPES, PERCENTILES, PERIODS, percentiles
from jobyard.operations.time_range import KEPT
from jobyard.operations.verdicts.queues import outlook
from jobyard.security.masking import MASK
from jobyard.values.durations import format_duration
from jobyard.values.instants import format_instant
from jobyard_web.access.identity import identity_of
from jobyard_web.console.charts import seconds
from jobyard_web.console.clock import Clock

STATIC = Path(__file__).parent / "static"


@cache
def _static(name: str) -> str:
    """Browsers keep static files, so the address changes with the content."""
    return f"/static/{name}?v={zlib.crc32((STATIC / name).read_bytes()):x}"


@pass_context
def _absolute(context: Context, moment: datetime) -> str:
    clock: Clock = context["view"].clock
    return clock.absolute(moment)


TEMPLATES = Environment(
    loader=PackageLoader("jobyard_web.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals.update(wording=wording, kept=KEPT, identity_of=identity_of, static=_static, masked=MASK)
TEMPLATES.globals.update(most_types=MOST_TYPES, outlook=outlook, periods=PERIODS, ranks=PERCENTILES, waits=WAITS)
TEMPLATES.globals.update(checkpoint_page=checkpoints.PAGE, checkpoint_words=checkpoint_words, wait_names=WAIT_NAMES)
TEMPLATES.filters.update(
    absolute=_absolute,
    by_state=jobs_by_state,
    counted=wording.count,
    duration=format_duration,
    iso=format_instant,
    json=as_json,
    log_heading=heading,
    met=Met.of,
    number="{:,}".format,
    percentiles=percentiles,
    rate=wording.rate,
    readable=readable,
    seconds=seconds,
    relative=wording.relative,
    share=wording.share,
    sorted=sorted,
    span=wording.span,
    state_name=state_name,
)
