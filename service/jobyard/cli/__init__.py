"""The `jobyard` command."""

from jobyard.cli.main import main

__all__ = ["main"]
