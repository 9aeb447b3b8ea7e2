"""The program of a handler's child process."""

import os
import signal

import uvloop

from jobyard.cli.running import set_up_telemetry
from jobyard.offspring import Parent
from jobyard.worker.in_child import Host

_FOR_THE_WORKER = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2)


def _main() -> None:
    parent = Parent()
    # systemd signals every process of a service, and the job is to have its grace period all the same.
    # With SIG_IGN, the programs that a handler starts would ignore these too.
    usual = {number: signal.signal(number, lambda *_: None) for number in _FOR_THE_WORKER}
    os.register_at_fork(after_in_child=lambda: [signal.signal(*each) for each in usual.items()])
    Host(parent, uvloop.new_event_loop(), set_up_telemetry).serve()


if __name__ == "__main__":
    _main()
