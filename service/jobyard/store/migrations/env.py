"""Alembic only writes the SQL. `jobyard.store.migrate` runs it, under a lock and in one transaction."""

from alembic import context

context.configure(
    dialect_name="postgresql",
    dialect_opts={"paramstyle": "named"},
    literal_binds=True,
    transactional_ddl=False,
    version_table="schema_version",
    version_table_schema=context.config.attributes["schema"],
)
context.run_migrations()
