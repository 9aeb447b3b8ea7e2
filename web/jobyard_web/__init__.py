"""The console, and the commands that serve it."""
