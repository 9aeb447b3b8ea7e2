"""Metrics as a dictionary, by the name without `jobyard_` and then the labels' values in order of their names."""

import re

from prometheus_client.parser import text_string_to_metric_families

from tests.support.http_client import http_client

OPEN_METRICS = {"Accept": "application/openmetrics-text; version=1.0.0"}


def _flat(families):
    return {
        (each.name.removeprefix("jobyard_"), *(each.labels[name] for name in sorted(each.labels))): each.value
        for family in families
        for each in family.samples
    }


def collected(collector):
    return _flat(collector.collect())


def parsed(text):
    return _flat(text_string_to_metric_families(text))


async def get(address, path="/metrics", headers=None):
    async with http_client() as client:
        return await client.get(f"http://{address}{path}", headers=headers)


async def address_of(process):
    """The metrics address that a worker's process has logged."""
    await process.says("Its metrics are at")
    return re.search(r"metrics are at http://(\S+)/metrics", process.output)[1]
