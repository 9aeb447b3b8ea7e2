"""Runs jobs.

`claimer` fills `slots`, `executor` runs each attempt, and `completer` writes the outcomes. `heartbeat`
keeps the lease, `listener` passes on hints, and `upkeep` does what time asks for. `engine` starts and
stops them all for the public `Worker`.
"""

from jobyard.worker.worker import Worker

__all__ = ["Worker"]
