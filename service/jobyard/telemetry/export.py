"""A tracer provider for programs that ask for OTLP through the environment and set none up themselves."""

import atexit
import os
import threading
from functools import cache

from opentelemetry import trace

from jobyard import settings

_FLUSH_SECONDS = 2.0
_QUEUE_SIZE = 32768


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


@cache
def own_provider() -> trace.TracerProvider | None:
    """The provider that the standard `OTEL_*` variables describe, or None if they ask for no export."""
    endpoint = _variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or _variable("OTEL_EXPORTER_OTLP_ENDPOINT")
    disabled = _variable("OTEL_SDK_DISABLED").lower() == "true"
    if not endpoint or disabled or _variable("OTEL_TRACES_EXPORTER").lower() == "none":
        return None

    # Imported here so that a program that exports nothing does not load them.
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

    # A provider built by hand ignores the protocol variables.
    protocol = _variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or _variable("OTEL_EXPORTER_OTLP_PROTOCOL")
    exporter: SpanExporter
    if settings.one_of("http/protobuf", "grpc")(protocol or "http/protobuf", "OTEL_EXPORTER_OTLP_PROTOCOL") == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        exporter = over_grpc.OTLPSpanExporter()
    else:
        from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

        exporter = over_http.OTLPSpanExporter()

    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "jobyard"}))
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    queue_size = None if _variable("OTEL_BSP_MAX_QUEUE_SIZE") else _QUEUE_SIZE
    provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=queue_size))

    # With the collector down, shutting down blocks for up to half a minute. So it happens in a daemon
    # thread, started now because Python starts none once it is exiting.
    def shut_down_on_request() -> None:
        _exiting.wait()
        provider.shutdown()
        _flushed.set()

    def start() -> None:
        threading.Thread(target=shut_down_on_request, name="jobyard-flush", daemon=True).start()

    start()
    os.register_at_fork(after_in_child=start)
    _flushed.clear()
    atexit.register(flush_at_exit)
    return provider


def flush_at_exit() -> None:
    """Send the spans that are still queued, for at most two seconds. No later span is exported."""
    _exiting.set()
    _flushed.wait(_FLUSH_SECONDS)


def install_globally() -> None:
    """For jobyard's own commands: let handlers' spans use our provider, unless the app has set one."""
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider) and (provider := own_provider()):
        trace.set_tracer_provider(provider)


_exiting = threading.Event()
_flushed = threading.Event()
_flushed.set()
