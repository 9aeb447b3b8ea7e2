"""Compares a schema before and after an upgrade, and says what would break the release that it had before."""

import ast
import re
from dataclasses import dataclass
from functools import cache

_COLUMNS = """
    SELECT (relname::text, attname::text),
           concat_ws(' ', format_type(atttypid, atttypmod), nullif(attcollation, 0)::regcollation,
                     CASE WHEN attnotnull THEN 'NOT NULL' END, 'DEFAULT ' || pg_get_expr(adbin, adrelid),
                     CASE WHEN attidentity <> '' THEN 'DEFAULT identity' END)
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE relnamespace = 'jobyard'::regnamespace AND (relkind IN ('r', 'p', 'S') OR relname = 'jobs')
      AND attnum > 0 AND NOT attisdropped AND NOT relispartition ORDER BY relname, attnum"""
_RULES = """
    SELECT relname::text, rule FROM pg_class c, LATERAL (
        SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid AND contype <> 'n'
        -- Setting an index's storage parameters builds nothing.
        UNION ALL SELECT regexp_replace(pg_get_indexdef(indexrelid), ' WITH [(][^)]*[)]', '')
                  FROM pg_index WHERE indrelid = c.oid
        UNION ALL SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal
    ) rules (rule) WHERE relnamespace = 'jobyard'::regnamespace"""
_FILES = """
    SELECT relname::text, relfilenode FROM pg_class WHERE relnamespace = 'jobyard'::regnamespace AND relkind = 'r'"""
_FUNCTIONS = """
    SELECT proname::text, regexp_replace(pg_get_functiondef(oid), '/[*]carried[*]/[^/]*/[*]end[*]/', '', 'g')
    FROM pg_proc WHERE pronamespace = 'jobyard'::regnamespace AND prokind = 'f'
      AND proname !~ '^(enqueue|send|pause|resume|limit_tenant)(_[0-9a-f]{8})?$'"""
_ENQUEUE = """
    SELECT pg_get_function_result(oid) || ' from ' || pg_get_function_arguments(oid) || ','
    FROM pg_proc WHERE proname = 'enqueue'"""


@dataclass
class Shape:
    columns: dict
    rules: set
    """Constraints, indexes and triggers, each with its table."""
    files: dict
    functions: dict
    enqueue: str

    @property
    def public_view(self):
        return [(column, kind) for (table, column), kind in self.columns.items() if table == "jobs"]


async def shape(sql):
    return Shape(
        dict(await sql.fetch(_COLUMNS)),
        set(map(tuple, await sql.fetch(_RULES))),
        dict(await sql.fetch(_FILES)),
        dict(await sql.fetch(_FUNCTIONS)),
        await sql.fetchval(_ENQUEUE),
    )


def breaks_for_users(before, after, older, newer):
    """What no upgrade may do, even one for which the fleet is stopped."""
    if not after.enqueue.startswith(before.enqueue):
        yield "jobyard.enqueue has changed, other than by gaining parameters at its end."
    if after.public_view[: len(before.public_view)] != before.public_view:
        yield "jobyard.jobs has changed, other than by gaining columns at its end."
    for table, file in before.files.items():
        if after.files.get(table, file) != file:
            yield f"Table {table} is rewritten."
    concurrent = "".join(path.read_text() for path in newer.store.glob("migrations/versions/*/*.index.sql"))
    for table, rule in after.rules - before.rules:
        index = re.match(r"CREATE (?:UNIQUE )?INDEX (\w+) ON (?!ONLY)", rule)
        if index and table in before.files and not re.search(rf"\b{index[1]}\s+ON ", concurrent):
            yield f"Index {index[1]} is built under a lock. Put it in a file named *.index.sql."
    for folder in older.store.glob("migrations/versions/????"):
        if _contents(folder) != _contents(newer.store / "migrations/versions" / folder.name):
            yield f"Migration {folder.name} has been released, and is edited."


def breaks_for_a_running_release(before, after, older, newer):
    """What would fail the older release's workers, web servers or clients."""
    for (table, column), kind in before.columns.items():
        if after.columns.get((table, column)) != kind:
            yield f"Column {table}.{column} is dropped or changed."
    tables = {table for table, _ in before.columns} - {"jobs"}
    statements = [*before.functions.values(), *_strings_in(older)]
    for (table, column), kind in after.columns.items():
        if table not in tables or (table, column) in before.columns:
            continue
        if "NOT NULL" in kind and "DEFAULT" not in kind:
            yield f"New column {table}.{column} must be given, and the older release does not give it."
        if any(_has_bare_name(statement, table, column) for statement in statements):
            yield f"New column {table}.{column} has a name that the older release uses beside that table."

    for table, rule in before.rules - after.rules:
        yield f"Table {table} loses this: {rule}"
    for table, rule in after.rules - before.rules:
        about_old = any(of == table and re.search(rf"\b{column}\b", rule) for of, column in before.columns)
        if table in tables and not rule.startswith("CREATE INDEX") and (about_old or "TRIGGER" in rule):
            yield f"Table {table} may refuse or change the older release's writes: {rule}"

    for name, definition in before.functions.items():
        if after.functions.get(name) != definition:
            yield f"Function {name} is dropped or changed."
    for key in sorted(_shared_keys(older) - _shared_keys(newer)):
        yield f"The lock or channel {key} is no longer shared with the older release."


def _contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.sql")}


@cache
def _strings_in(release):
    trees = (ast.parse(path.read_text()) for path in (release.folder / "service").rglob("*.py"))
    return [str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)]


def _has_bare_name(statement, table, name):
    """A variable or another table's column of that name would become ambiguous."""
    code = re.sub(r"--.*|'[^']*'", "", statement)
    return re.search(rf'jobyard"?\.{table}\b', code) and re.search(rf"(?<![.\w]){name}\b(?![.(])", code)


def _shared_keys(release):
    sources = (path.read_text() for path in (release.store / "functions").rglob("*.sql"))
    return {key for source in sources for key in re.findall(r"'(jobyard\.\w+)", source)}
