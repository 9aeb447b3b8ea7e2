"""Finds out who is asking: by a token, a session, a trusted proxy or the host app. `guard.py` acts on the answer."""
