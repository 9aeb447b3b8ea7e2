"""What operators read, shared by the console and the CLI. What they change is in `store.actions`.

Nothing here returns a secret-looking value unmasked, or counts the rows of history.
"""
