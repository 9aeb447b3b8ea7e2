"""A stand-in for Sentry's server, on loopback."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler

from tests.support.mock_server import MockServer


class Sentry(MockServer):
    def __init__(self):
        super().__init__(_Handler)
        self.dsn = f"http://public@127.0.0.1:{self.server_port}/1"
        self.events = []
        self.text = ""
        """All that it was sent, spans included."""
        self.lock = threading.Lock()

    def of(self, job_id):
        return [event for event in self.events if event.get("tags", {}).get("job_id") == str(job_id)]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"]))).decode()
        _, *lines = map(json.loads, text.splitlines())
        with self.server.lock:
            self.server.text += text
            self.server.events += [
                item for head, item in zip(lines[::2], lines[1::2], strict=True) if head["type"] == "event"
            ]
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
