"""Jinja, set up so that every value is escaped and a misspelt name is an error."""

from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined

from jobyard.durations import format_duration
from jobyard.operations import wording
from jobyard.operations.payloads import as_json
from jobyard.version import VERSION


def _absolute(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


TEMPLATES = Environment(
    loader=PackageLoader("jobyard_web.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals.update(wording=wording, version=VERSION)
TEMPLATES.filters.update(
    absolute=_absolute,
    counted=wording.count,
    duration=format_duration,
    json=as_json,
    number="{:,}".format,
    relative=wording.relative,
    span=wording.span,
)
