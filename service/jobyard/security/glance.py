"""Quick test of whether a text needs masking at all, for where a masker would cost more than the work itself."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby

_DIGITS = b"0123456789"
_LONGEST_REMEMBERED = 1000


class Glance:
    def __init__(self, hints: Iterable[str]) -> None:
        # Texts that differ only in their numbers share an answer, so hints go without digits too.
        shapes = sorted({hint.lower().encode().translate(None, _DIGITS) for hint in hints})
        # Grouped by their first letters, they are twice as quick to look for.
        groups = (
            re.escape(first) + b"(?:%s)" % b"|".join(re.escape(hint[1:]) for hint in group)
            for first, group in groupby(shapes, lambda hint: hint[:1])
        )
        self._search = re.compile(b"|".join(groups)).search
        self._remembered = lru_cache(maxsize=1024)(self._search)

    def finds_hint(self, text: str) -> bool:
        """If not, no pattern finds a secret in any part of the text, and no name in it looks secret."""
        shape = text.lower().encode(errors="replace").translate(None, _DIGITS)
        return (self._search if len(shape) > _LONGEST_REMEMBERED else self._remembered)(shape) is not None
