"""Helpers for testing programs that use jobyard. They need no pytest; `jobyard.testing.fixtures` does."""

from jobyard.testing.recording import RecordingClient, SyncRecordingClient
from jobyard.testing.replay_check import UnsafeReplay
from jobyard.testing.sandbox import Clock, Sandbox
from jobyard.testing.trial import Trial

__all__ = ["Clock", "RecordingClient", "Sandbox", "SyncRecordingClient", "Trial", "UnsafeReplay"]
