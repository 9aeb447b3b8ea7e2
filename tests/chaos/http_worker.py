"""A worker in the style of another language's: `python -m tests.chaos.http_worker URL`."""

import os
import sys
import time

import httpx

from tests.chaos.record import recorded

QUEUE = "http"


def serve(url):
    me, parent = f"chaos-{os.getpid()}", os.getppid()
    with httpx.Client(base_url=f"{url}/ojs/v1/workers", timeout=3, trust_env=False) as http:

        def post(path, **body):
            while os.getppid() == parent:
                try:
                    if (reply := http.post(path, json={"worker_id": me, **body})).status_code < 500:
                        return reply.json()
                except httpx.TransportError:
                    pass
                time.sleep(0.1)
            sys.exit()

        while True:
            jobs = post("/fetch", queues=[QUEUE], count=20, visibility_timeout_ms=8000)["jobs"]
            for job in jobs:
                with recorded(job["id"], job["args"][0]["name"]) as mark:
                    pass
                post("/ack", job_id=job["id"], attempt=job["attempt"], result=mark)
            time.sleep(0 if jobs else 0.1)


if __name__ == "__main__":
    serve(sys.argv[1])
