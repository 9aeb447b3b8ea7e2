"""The `jobyard` program's start."""

import gc
import sys

import pytest

from jobyard.__main__ import run


def test_the_garbage_collector_rests_only_while_a_command_is_loaded(monkeypatch):
    collecting = []
    monkeypatch.setattr(sys, "argv", ["jobyard", "worker", "--help"])
    monkeypatch.setattr(gc, "freeze", lambda: collecting.append(gc.isenabled()))
    with pytest.raises(SystemExit, match="0"):
        run()
    assert [*collecting, gc.isenabled()] == [False, True]
