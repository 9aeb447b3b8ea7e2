"""Patterns that find secrets in free text, by the name before them or by their own shape.

Each takes linear time: it repeats a bounded number of times, or else the search goes on after all that it has read.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from jobyard.security.glance import Glance
from jobyard.security.names import Names
from jobyard.values.secret_names import MASK, Kind

_SHAPES = re.compile(
    r"""
    -----BEGIN\ [A-Z ]{0,30}PRIVATE\ KEY[A-Z ]{0,10}-----(?:\s|\\[rn])*+((?:[\w+/=\s\\:,]|-(?!-))+)
    | (?<![\w-])(
        eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*
        | (?:[sr]k_(?:live|test)|whsec|gh[pousr]|github_pat)_\w{8,}
        | (?:xox[abeprs]|glpat)-[\w-]{10,} | sk-(?=[\w-]{0,40}\d)[\w-]{20,}
        | AIza[\w-]{30,} | SG\.[\w-]{16,}\.[\w-]{16,}
    )
    | hooks\.slack\.com/(?:services|workflows|triggers)/([\w/-]+)
    | discord(?:app)?\.com/api/webhooks/\d+/([\w-]+)
    | /bot\d{5,15}:([\w-]{20,})
    | \b[Bb]earer(?:\ |%20)(?![A-Za-z][a-z]{0,14}\b(?![\w~+/=-]))([\w.~+/=-]{5,}(?<!\.))
    | \bBasic\ (?![A-Za-z][a-z]*\b(?!=))([A-Za-z0-9+/]{8,}={0,2})
    | \bcurl\ [^\n]{0,200}?(?:-u|--user)[ =]['"]?[^\s:]{0,100}:([^\s'"]+)
    | \b(?:mysql|mariadb)[a-z-]{0,8}\ (?:[^\n|;&]{0,200}?\ )?-p(?!\d+:\d)['"]?([^\s'"]+)
    | \bjdbc:oracle:\w{1,10}:[^\s:@/]{1,100}/([^\s@]{1,200})@
    | :([^\s:@/]{1,200})@(?:tcp|unix)\(
    """,
    re.VERBOSE,
)
_SHAPE_HINTS = (
    *("-----", "eyJ", "k_", "whsec_", "gh", "github_pat_", "xox", "glpat-", "sk-", "AIza", "SG.", "hooks", "/bot"),
    *("earer", "Basic ", "curl ", "@tcp", "@unix", "mysql", "mariadb", "jdbc:oracle"),
)
# People leave an @ or a slash in a password unescaped. Over HTTP, an @ may also be in the path.
_URL_LOGIN = re.compile(
    r"""
    (?:(?P<http>(?<=http)|(?<=https))|)://(?P<user>[^/\s:@?#'"]{0,500}+)
    (?::(?!\d{1,5}[/?#'",])(?P<password>(?(http)(?:[^/\s"]{0,500}|[^\s@"]{1,200})|(?:(?!://)[^\s"]){0,500})))?
    @(?=[\w\[/%?])
    """,
    re.VERBOSE,
)
_SOURCE_LINES = re.compile(r'^([ |]{0,40})File "[^\n]{1,500}", line \d+[^\n]{0,200}\n((?:\1  [^\n]*\n?)+)', re.M)
_FRAMES = re.compile(
    r'Traceback \(most recent call last\):\n(?:  File "[^\n]{1,700}+\n(?:    [^\n]{0,500}+\n){0,10}+){1,200}+'
)
_QUOTE = r"""\\{0,7}['"]"""
_NAME = re.compile(
    rf"""
    (?:(?<![\w.-])|(?<=\\n))(?P<name>(?i:(?:api|access|secret|private)\ (?=key))?[\w.-]{{2,100}}+)
    (?: (?P<quoted>{_QUOTE})\]?\ {{0,8}}(?:=>|[:=,])\s{{0,40}}
      | (?:\]|%5[Dd])?(?P<equals>=(?![=>])|%3[Dd])
      | (?P<colon>\ {{0,8}}(?:=>|:(?![:/])|=(?!=))[ \t]{{0,40}})
      | (?P<tag>>)
      | (?P<verb>(?:\ (?:for|of)(?:\ [\w.@-]{{1,60}}){{1,3}}?)?
                 (?:\ (?:is|was|now|to|changed|set|reset|provided|used)){{1,3}}:?\ )
      | \ )
    """,
    re.VERBOSE,
)
_STRING = rf"""[bu]?({_QUOTE})([^'"\\]{{1,100}})\1"""
_ENTRY_NAME = re.compile(rf"""(?i:name|key)(?:{_QUOTE})?\ ?[:=]\ ?{_STRING}""")
_ENTRY_VALUE = re.compile(rf"""(?i:value)(?:{_QUOTE})?\ ?[:=]\ ?""")
_ENTRY = re.compile(r"[{(][^{}()]{10,20000}+")
_ELEMENT = re.compile(r"<[\w:]{1,60}\s[^<>{(]{10,2000}+")
_NEXT_LINE = re.compile(r"(?:[|>]-?)?\r?\n[ \t]{1,40}([^\s:]{1,500}+)(?=[\r\n]|$)")
_OPENING = re.compile(rf"[bur]?({_QUOTE})")
_QUOTES = re.compile(r"""''(?=\w)|(?<!\\)\\*+['"]|\n""")
_BRACKETS = re.compile(r"""[\[\]{}()]|"(?:[^"\\\n]|\\.){0,2000}+"|'(?:[^'\\\n]|\\.){0,2000}+'""")
_SCHEME = re.compile(r"(?i:bearer|basic|token|digest|apikey|bot)(?: |%20|\+)(?=\S)")
_BARE = re.compile(r"""(?:(?![&;,][\w.%\[\]-]{1,100}=|%26|\\+[nr'"]|['"](?!\w)|</)\S)*+""")
_IN_URL = re.compile(r"""[^&#\s'"\\<>]*""")
_TO_SEMICOLON = re.compile(r"""[^;='"\n]{1,200}(?=;)""")
_FIELDS = re.compile(r"""(?:[\w-]{1,30} )?[\w.-]{1,60}=(?:[^\r\n'"\\]|(?<==)"[^"\n]{0,2000}")*+""")
_IN_TAG = re.compile(r"([^<]{1,20000}+)</")
_CLAUSE_END = re.compile(r"""[.,;)]*+[ \t]{0,40}(?:$|[\r\n'"(]|\\n)|[.,;)]|\ (?:and|but|so|until|for)\ """)
_PLAIN_WORDS = re.compile(r"(?:[A-Z]?[a-z]{2,15}+|[A-Z]{1,5}+(?![a-z])|[aI]|[_.' ]|'[st])++")
_VERDICT = re.compile(
    r"(?i)none|null|nil|undefined|true|false|yes|no|not|ok|str|wrong|bad|weak|short|long|old|new|empty|blank|unset|set"
    r"|(?:in)?valid|(?:in)?correct|unknown|stale|absent|due|fine|safe|down|back|gone|lost|stolen|public|different"
    r"|mandatory|optional|timeout|mismatch|error|reset|it|[a-z-]{2,20}(?:ed|ing|ly|ble)|\*+|<\w+>|\$?\{\w*\}|%s"
)
_NO_SECRET = re.compile(r"\w+://.*|[\w.+-]+@[\w-]+\.[a-z.]+|[/{-].*|\d{4}-\d\d-\d\d.*|[\w.]+\(.*|\W*")


class Found(NamedTuple):
    start: int
    end: int
    kind: Kind


def is_plain_words(text: str) -> bool:
    """Whether it reads as words or as a name in a program, such as `expired`, `invalid_grant` or `ReadTimeout`."""
    return len(text) <= 60 and _PLAIN_WORDS.fullmatch(text) is not None


@lru_cache(maxsize=1)
def glance_for(names: Names) -> Glance:
    return Glance(("://", *_SHAPE_HINTS, *names.hints))


def find(text: str, names: Names) -> Iterator[Found]:
    """The places may overlap, and come in any order."""
    done = 0
    for frames in _FRAMES.finditer(text):
        yield from _find_in_part(text[done : frames.start()], done, names)
        yield from (Found(a + frames.start(), b + frames.start(), kind) for a, b, kind in _in_frames(frames[0], names))
        done = frames.end()
    yield from _find_in_part(text[done:], done, names)


@lru_cache(maxsize=256)
def _in_frames(frames: str, names: Names) -> tuple[Found, ...]:
    """They are most of an error's text, and the same for every job that fails there."""
    return tuple(_find(frames, names))


def _find_in_part(part: str, place: int, names: Names) -> Iterator[Found]:
    if glance_for(names).finds_hint(part):
        yield from (Found(start + place, end + place, kind) for start, end, kind in _find(part, names))


def _find(text: str, names: Names) -> Iterator[Found]:
    if "://" in text:
        yield from _in_logins(text)
    if any(map(text.__contains__, _SHAPE_HINTS)):
        yield from (Found(*found.span(found.lastindex or 0), "token") for found in _SHAPES.finditer(text))
    if not names.may_be_in(text):
        return
    start = 0
    for frame in _SOURCE_LINES.finditer(text) if 'File "' in text else ():
        yield from _after_names(text, names, start, frame.start(), in_code=False)
        yield from _after_names(text, names, *frame.span(2), in_code=True)
        start = frame.end()
    yield from _after_names(text, names, start, len(text), in_code=False)
    if "alue" in text:
        yield from _in_entries(text, names)


def _in_logins(text: str) -> Iterator[Found]:
    for login in _URL_LOGIN.finditer(text):
        user, password = login["user"], login["password"]
        # Over HTTP, a user with no password of its own is a token.
        alone = password in (None, "", "x", "X", "x-oauth-basic")
        if alone and login["http"] is not None and (user == MASK or (len(user) >= 8 and not is_plain_words(user))):
            yield Found(*login.span("user"), "token")
        elif password:
            yield Found(*login.span("password"), "password")


def _in_entries(text: str, names: Names) -> Iterator[Found]:
    """As in `{"name": "DB_PASSWORD", "value": "..."}` or `<add key="Password" value="..."/>`."""
    for entry in (*_ENTRY.finditer(text), *_ELEMENT.finditer(text)):
        name, value = (each.search(text, *entry.span()) for each in (_ENTRY_NAME, _ENTRY_VALUE))
        if name and value and (kind := names.kind_of(name[2])):
            end = min(entry.end() + 500, len(text))
            yield Found(*(_in_quotes(text, value.end(), end) or _bare(text, value.end(), end)), kind)


def _after_names(text: str, names: Names, place: int, end: int, *, in_code: bool) -> Iterator[Found]:
    """In a traceback's lines of code only a literal can be a secret: `password=password` is none."""
    while named := _NAME.search(text, place, end):
        place = named.end("name")
        kind = names.kind_of(named["name"])
        if kind is None and named["name"] in ("key", "code") and text.endswith(("?", "&"), 0, named.start()):
            start, place = _run(_IN_URL, text, named.end(), end)
            if named["equals"] and place - start >= 12 and "/" not in text[start:place]:
                yield Found(start, place, "doubtful")
        elif kind:
            value = _in_quotes(text, named.end(), end)
            if value and not _is_literal_of(named, text[slice(*value)], kind):
                place = named.end()
                continue
            if value := value or (None if in_code else _unquoted(text, named, kind, end)):
                place = max(place, value[1])
                if value[0] < value[1] and text[slice(*value)] != MASK:
                    yield Found(*value, kind)


def _is_literal_of(named: re.Match[str], value: str, kind: Kind) -> bool:
    text, name = named.string, named["name"]
    if named["quoted"] and "," in named[0]:  # A pair, or only a list of names.
        before = text[max(0, named.start() - 20) : named.start()].rstrip("'\"\\b")
        return name.startswith("--") or before.endswith(("[(", "[[", "((", "), (", "], [", "],[")) or _is_odd(value)
    if named["quoted"] or named["equals"] or name.startswith("--") or kind == "password":
        return not named["tag"] and not (named.lastgroup == "name" and value in ("", " "))
    # A parser's "unexpected token: '}'" tells of no secret.
    return bool(named["colon"] and "=" in named["colon"]) or _is_odd(value)


def _is_odd(value: str) -> bool:
    return len(value) >= 6 and not is_plain_words(value)


def _unquoted(text: str, named: re.Match[str], kind: Kind, end: int) -> tuple[int, int] | None:
    name, start = named["name"].lower(), named.end()
    before = text[max(0, named.start() - 2) : named.start()]
    if named["tag"]:
        inside = _IN_TAG.match(text, start, end) if before.endswith(("<", ":")) else None
        return inside.span(1) if inside else None
    if named["quoted"] and "," in named[0]:
        return None
    assigned = named["quoted"] or named["equals"]
    if assigned and text.startswith(("{", "[", "("), start):
        return _in_brackets(text, start, end)
    if named["equals"] and before.endswith(("?", "&")):
        start, stop = _run(_IN_URL, text, start, end)
        return start, start + len(text[start:stop].rstrip(".,:)`”"))
    if named["equals"] and ";" in before and (spaced := _TO_SEMICOLON.match(text, start, end)):
        return spaced.span()
    if named["colon"] and name.endswith(("cookie", "authorization")) and (line := _FIELDS.match(text, start, end)):
        return line.span()
    if named["colon"] and kind != "doubtful" and (below := _NEXT_LINE.match(text, start, end)):  # As in YAML.
        return below.span(1) if _is_odd(below[1]) and not _NO_SECRET.fullmatch(below[1]) else None
    scheme = _SCHEME.match(text, start, end)
    if not assigned:  # A short look first, because the search goes back here if it is no secret.
        start, stop = _bare(text, scheme.end() if scheme else start, min(end, start + 100))
        if not _is_told(named, text[start:stop], kind, ends=bool(_CLAUSE_END.match(text, stop, end))):
            return None
    elif scheme:
        start = scheme.end()
    start, stop = _bare(text, start, end)
    return (stop, stop) if text[start:stop].lower() in ("none", "null", "true", "false") else (start, stop)


def _is_told(named: re.Match[str], value: str, kind: Kind, *, ends: bool) -> bool:
    """Whether the word after a name, as in `password: x` or `the token is x`, is its value or more of the sentence."""
    name, joint = named["name"], named["colon"] or named["verb"]
    if name.startswith("--"):
        return not value.startswith("-") and not is_plain_words(value) if kind != "password" else value[:1] != "-"
    if name.endswith(".") or _VERDICT.fullmatch(value) or _NO_SECRET.fullmatch(value):
        return False
    digits, letters = any(map(str.isdigit, value)), any(map(str.isalpha, value))
    if kind != "password":
        mixed = name == "pass" and digits and value not in (value.lower(), value.upper())
        shortest = 12 if kind == "doubtful" and not mixed else 6 if joint else 8
        return len(value) >= shortest and not is_plain_words(value) and (digits or bool(named["colon"]))
    if not joint:
        return digits and len(value) >= (6 if "pass" in name.lower() else 3 + letters)
    return (ends and not joint.endswith("to ")) or "=" in joint or (len(value) >= 4 and not is_plain_words(value))


def _run(pattern: re.Pattern[str], text: str, start: int, end: int) -> tuple[int, int]:
    found = pattern.match(text, start, end)
    return found.span() if found else (start, start)


def _bare(text: str, start: int, end: int) -> tuple[int, int]:
    start, stop = _run(_BARE, text, start, end)
    return start, start + len(text[start:stop].rstrip(".,;:)]}>`”"))


def _in_quotes(text: str, start: int, end: int) -> tuple[int, int] | None:
    """Quotes may be escaped, as they are in JSON within JSON. A value that was cut short ends with its line."""
    if not (opening := _OPENING.match(text, start, end)):
        return None
    quote = opening[1]
    for closing in _QUOTES.finditer(text, opening.end(), end):
        # Backslashes of the value's own may come before the closing quote.
        if closing[0] == "\n" or (closing[0].endswith(quote) and len(closing[0]) % (2 * len(quote)) == len(quote)):
            return opening.end(), closing.end() - (1 if closing[0] == "\n" else len(quote))
    return opening.end(), end


def _in_brackets(text: str, start: int, end: int) -> tuple[int, int]:
    depth = 0
    for found in _BRACKETS.finditer(text, start, end):
        depth += (found[0] in "[{(") - (found[0] in "]})")
        if depth == 0:
            return start + 1, found.start()
    return start + 1, end
