"""Array types, which asyncpg is told of so that it need not ask the server.

It asks with three statements: one turns `jit` off for the session, one reads the catalog, and one turns it on again.
A pooler sends each to another session. So the setting would pass to other clients, and the server would compile the
reading anew for every connection.
"""

from collections import defaultdict

# The OIDs of the array and of its element. PostgreSQL never changes those of its own types.
_OIDS = {
    "bool": (1000, 16),
    "bytea": (1001, 17),
    "name": (1003, 19),
    "int2": (1005, 21),
    "int4": (1007, 23),
    "varchar": (1015, 1043),
    "int8": (1016, 20),
    "float8": (1022, 701),
    "timestamptz": (1185, 1184),
    "interval": (1187, 1186),
    "numeric": (1231, 1700),
    "uuid": (2951, 2950),
    "json": (199, 114),
    "jsonb": (3807, 3802),
}

ARRAY_TYPES = [
    defaultdict[str, object](
        lambda: None, oid=array, ns="pg_catalog", name=f"_{name}", elemtype=element, elemdelim=b","
    )
    for name, (array, element) in _OIDS.items()
]
"""As rows of asyncpg's own query, whose other columns are NULL."""
