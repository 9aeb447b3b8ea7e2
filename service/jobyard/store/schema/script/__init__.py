"""The migration script. It is built from the parts in this folder, the migrations and the function set.

A migration is a folder of SQL files, which run in order of name. Two kinds of file read a whole table:

- `*.index.sql` holds `CREATE INDEX` statements.
- `*.batch.sql` holds one statement, which is repeated until it changes no row.

These, and the files before them, are the migration's preparation. It must be safe to repeat, and must leave the
running release working. On large tables each step of it commits by itself, and indexes are built concurrently.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from jobyard.errors import InvalidInput
from jobyard.store.schema import function_set
from jobyard.store.schema.job_columns import SET_BY_THE_MOVE
from jobyard.store.schema.release import MIGRATIONS, OLDEST_RELEASE, RELEASE, SCHEMA_VERSION, numbers_of
from jobyard.values import checks
from jobyard.version import VERSION

REFUSED, TOO_OLD, TOO_LARGE = "JY100", "JY101", "JY102"
"""The SQLSTATEs that the script raises. Their messages are for users."""

PATIENCE = 60
"""For how many seconds a statement keeps trying to get its locks."""

_INDEX = re.compile(r"CREATE (UNIQUE )?INDEX (?:IF NOT EXISTS )?(\w+)(\s+ON jobyard\..*)", re.DOTALL)
# A concurrent build that was interrupted leaves such an index.
_DROP_IF_INVALID = """IF (SELECT NOT indisvalid FROM pg_index WHERE indexrelid = to_regclass('jobyard.{0}')) THEN
    DROP INDEX jobyard.{0};
END IF;
"""
# A batch finds its rows through a partial index. A scan would pass all the rows of earlier batches again.
# Later statements that must scan then look so costly that PostgreSQL would compile each, while tables are locked.
_BATCHES = """LOOP
SET LOCAL enable_seqscan = off;
SET LOCAL enable_bitmapscan = off;
SET LOCAL jit = off;
{}EXIT WHEN NOT FOUND;
{}END LOOP;
"""


def one_statement(schema: str, start: str | None = None) -> str:
    """Brings the schema up to date from any version, or with `start` from that one or a later."""
    if start is not None and start not in MIGRATIONS:
        raise InvalidInput(f"There is no schema version {checks.shown(start)}. Use one of: {', '.join(MIGRATIONS)}.")
    pending = _after(start)
    checks_of_size = [
        _part("check_size", number=number, tables=_tables_in(slow))
        for number in pending
        if (slow := list(filter(_is_slow, _files(number))))
    ]
    body = _migrations({number: _files(number) for number in pending})
    return _statement(schema, start, body, checks_of_size, installs=True)


def in_steps(schema: str, start: str) -> Iterator[str]:
    """The same for large tables. Each statement must run outside any transaction, under the migration's lock."""
    for number in _after(start):
        files = _files(number)
        prepared = max((place for place, path in enumerate(files, 1) if _is_slow(path)), default=0)
        yield _statement(schema, start, [])  # It refuses now whatever the last statement would.
        for path in files[:prepared]:
            yield from _alone(schema, start, number, path)
        yield _statement(schema, start, _migrations({number: files[prepared:]}), installs=number == SCHEMA_VERSION)


def _statement(
    schema: str, start: str | None, body: list[str], first: Iterable[str] = (), *, installs: bool = False
) -> str:
    if installs:
        private, public = function_set.definitions(schema)
        moved = _array(SET_BY_THE_MOVE)
        body = [*body, _part("install_set", private=private, public=public, set_by_the_move=moved)]
    whole = _part(
        "frame",
        schema=schema,
        version=SCHEMA_VERSION,
        checksum=function_set.CHECKSUM,
        numbers=_array(RELEASE),
        oldest=_array(numbers_of(OLDEST_RELEASE)),
        patience=str(PATIENCE),
        body="\n".join([_part("read_version", start=start or ""), *first, _part("begin"), *body]),
        report=_part("report") if installs else "",
    )
    return _in_schema(whole, schema)


def _migrations(files_of: dict[str, list[Path]]) -> list[str]:
    parts = [*(_locks(number, files) for number, files in files_of.items()), _part("drop_sets")]
    for number, files in files_of.items():
        parts += [f"IF coalesce(_found, '') < '{number}' THEN\n", *map(_within_transaction, files)]
        parts.append(f"UPDATE jobyard.schema_version SET version_num = '{number}';\nEND IF;\n")
    return parts


def _locks(number: str, files: list[Path]) -> str:
    return _part("lock_tables", number=number, tables=_tables_in(files))


def _within_transaction(path: Path) -> str:
    if path.name.endswith(".index.sql"):
        return "".join(f"{drop}{create};\n" for drop, create in _indexes(path, ""))
    return _BATCHES.format(_read(path), "") if path.name.endswith(".batch.sql") else _read(path)


def _alone(schema: str, start: str, number: str, path: Path) -> Iterator[str]:
    if path.name.endswith(".index.sql"):
        for drop, create in _indexes(path, " CONCURRENTLY"):
            yield _statement(schema, start, [drop])
            yield _in_schema(create, schema)
    elif path.name.endswith(".batch.sql"):
        yield _in_schema("DO $batches$ BEGIN\n" + _BATCHES.format(_read(path), "COMMIT;\n") + "END $batches$", schema)
    else:
        yield _statement(schema, start, [_locks(number, [path]), _read(path)])


def _indexes(path: Path, how: str) -> Iterator[tuple[str, str]]:
    """For each, the statements that clear away a failed build and that build it."""
    for statement in filter(None, map(str.strip, re.sub("--.*", "", _read(path)).split(";"))):
        if not (found := _INDEX.fullmatch(statement)):
            raise ValueError(f"{path} may hold only `CREATE INDEX name ON jobyard.table ...`, not: {statement}")
        unique, name, rest = found.groups("")
        yield _DROP_IF_INVALID.format(name), f"CREATE {unique}INDEX{how} IF NOT EXISTS {name}{rest}"


def _in_schema(sql: str, schema: str) -> str:
    """A migration outlasts every function set, so none of its names gets a checksum."""
    return function_set.resolve_names(sql, schema, of_the_set=())


def _after(start: str | None) -> list[str]:
    return [number for number in MIGRATIONS if number > (start or "")]


def _files(number: str) -> list[Path]:
    return sorted(MIGRATIONS[number].glob("*.sql"))


def _is_slow(path: Path) -> bool:
    return path.name.endswith((".index.sql", ".batch.sql"))


def _tables_in(files: Iterable[Path]) -> str:
    """Those that the files alter, index or update."""
    pattern = r"\b(?:ALTER TABLE|ON|UPDATE) jobyard\.(\w+)"
    return _array(sorted({name for path in files for name in re.findall(pattern, _read(path))}))


def _array(items: Iterable[object]) -> str:
    return f"{{{','.join(map(str, items))}}}"


def _part(name: str, **values: str) -> str:
    values["release"] = VERSION
    return re.sub(r"\{\{(\w+)\}\}", lambda found: values[found[1]], _read(Path(__file__).with_name(f"{name}.sql")))


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")
