"""A mock webhook on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler

from tests.support.mock_server import MockServer


class Receiver(MockServer):
    """`received` has the bodies that it accepted, and `requests` the path and headers of every try."""

    TOKEN = "Zk3vQ9xLw2Rt7YbN5cHd"

    def __init__(self):
        self.received, self.requests = [], []
        self.status, self.headers = 200, {}
        self.answering = threading.Event()
        """While it is cleared, requests hang."""
        self.answering.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body, status = self.rfile.read(int(self.headers.get("Content-Length", 0))), receiver.status
                receiver.requests.append((self.path, self.headers))
                receiver.answering.wait()
                if status == 200:
                    receiver.received.append(json.loads(body))
                self.send_response(status)
                for name, value in {"Content-Length": "0", **receiver.headers}.items():
                    self.send_header(name, value)
                self.end_headers()

            do_GET = do_POST

            def log_message(self, *_):
                pass

        super().__init__(Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hooks/{self.TOKEN}"

    def __exit__(self, *exception):
        self.answering.set()
        super().__exit__(*exception)

    def take(self):
        """What has come since the last call."""
        taken, self.received = self.received, []
        return taken
