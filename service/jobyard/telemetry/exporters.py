"""OpenTelemetry's own exporters, and the resource that says who is sending."""

import os
import socket
from functools import cache
from typing import Any
from uuid import uuid4

from opentelemetry.sdk.metrics.export import MetricExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.export import SpanExporter

from jobyard.telemetry.environment import uses_grpc


def span_exporter(**options: Any) -> SpanExporter:
    if uses_grpc("TRACES"):
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        return over_grpc.OTLPSpanExporter(**options)
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

    return over_http.OTLPSpanExporter(**options)


def metric_exporter(**options: Any) -> MetricExporter:
    if uses_grpc("METRICS"):
        from opentelemetry.exporter.otlp.proto.grpc import metric_exporter as over_grpc

        return over_grpc.OTLPMetricExporter(**options)
    from opentelemetry.exporter.otlp.proto.http import metric_exporter as over_http

    return over_http.OTLPMetricExporter(**options)


class _QuickResource(Resource):
    """The encoder hashes the resource once for each span, and the usual hash writes it out as JSON."""

    def __hash__(self) -> int:
        return 0


@cache
def resource() -> Resource:
    found = Resource.create()
    attributes = {"host.name": socket.gethostname(), "service.instance.id": str(uuid4()), **found.attributes}
    if str(attributes["service.name"]).startswith("unknown_service"):
        attributes["service.name"] = "jobyard"
    # A supervisor's processes share their variables, and each one's counts must be a stream of its own.
    return _QuickResource(attributes | {"process.pid": os.getpid()}, found.schema_url)
