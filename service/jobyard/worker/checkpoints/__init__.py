"""Checkpoints: `ctx.run`, `sleep`, `receive` and `join`. Only `writer` touches the database."""
