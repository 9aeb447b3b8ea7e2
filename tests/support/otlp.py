"""A collector that receives OTLP over HTTP, and over gRPC if asked, on loopback."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

import grpc
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest,
    ExportMetricsServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tests.support.mock_server import MockServer


class Receiver(MockServer):
    def __init__(self):
        super().__init__(_Handler)
        self.spans = []
        self.metrics = []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def take(self, request):
        self.spans += [span for r in request.resource_spans for scope in r.scope_spans for span in scope.spans]

    def take_metrics(self, request):
        self.metrics += [it for r in request.resource_metrics for scope in r.scope_metrics for it in scope.metrics]

    def latest(self, name):
        return [metric for metric in self.metrics if metric.name == name][-1]

    @contextmanager
    def over_grpc(self):
        """Gives the URL."""

        def service(name, request, response, take):
            method = grpc.unary_unary_rpc_method_handler(
                lambda message, _: take(message) or response(), request.FromString, response.SerializeToString
            )
            return grpc.method_handlers_generic_handler(f"opentelemetry.proto.collector.{name}", {"Export": method})

        services = [
            service("trace.v1.TraceService", ExportTraceServiceRequest, ExportTraceServiceResponse, self.take),
            service(
                "metrics.v1.MetricsService",
                ExportMetricsServiceRequest,
                ExportMetricsServiceResponse,
                self.take_metrics,
            ),
        ]
        with ThreadPoolExecutor(2) as threads:
            server = grpc.server(threads, services)
            port = server.add_insecure_port("127.0.0.1:0")
            server.start()
            try:
                yield f"http://127.0.0.1:{port}"
            finally:
                server.stop(0).wait()

    def named(self, name):
        return sorted((span for span in self.spans if span.name == name), key=lambda span: span.start_time_unix_nano)


def attributes(span):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/v1/traces":
            self.server.take(ExportTraceServiceRequest.FromString(body))
        elif self.path == "/v1/metrics":
            self.server.take_metrics(ExportMetricsServiceRequest.FromString(body))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
