"""Metrics, traces and logs. What an app that embeds jobyard needs of them is named here."""

from jobyard.telemetry.logs import JobFilter, JsonFormatter, TextFormatter
from jobyard.telemetry.process import process_metrics

__all__ = ["JobFilter", "JsonFormatter", "TextFormatter", "process_metrics"]
