"""Base of the mock HTTP servers."""

import threading
from http.server import ThreadingHTTPServer


class MockServer(ThreadingHTTPServer):
    """It holds a free port on loopback, and answers from a thread while it is entered."""

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
