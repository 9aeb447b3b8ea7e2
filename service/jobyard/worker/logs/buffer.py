"""Buffer of one attempt's log: its first and last lines, and which of them have been handed on to the writer."""

from threading import RLock
from typing import Protocol

import msgspec

from jobyard.security.masking import Masker
from jobyard.store.connect.url import Address
from jobyard.store.failures import cleaner
from jobyard.store.job_logs import Cut, Line, Piece
from jobyard.values import storable
from jobyard.worker.base_attempt import BaseAttempt

HALF = 32_000
"""So many characters of the first lines are kept, and as many of the last."""
PER_LINE = 50
"""What a line counts for, beyond its text."""
LONGEST_LINE = 8_000
_ALL_LINES = 2**62
_encode = msgspec.json.Encoder().encode


class Outbox(Protocol):
    """What a log needs of its writer."""

    lock: RLock
    """For all logs. It is reentrant, because a finalizer or a signal handler may log at any point."""
    address: Address
    running: "set[LogBuffer]"
    failed_only: bool
    trouble: str | None
    """Why lines were last dropped, until that is logged."""

    def put(self, piece: bytes) -> None: ...
    def put_cut(self, cut: bytes) -> None: ...


class LogBuffer:
    """It is safe from any thread."""

    __slots__ = ("_attempt", "_closed", "_handed_on", "_head", "_left_out", "_lines", "_outbox", "_size", "due_at")

    def __init__(self, attempt: BaseAttempt, outbox: Outbox) -> None:
        self._attempt = attempt
        self._outbox = outbox
        self._lines: list[Line] = []
        self._size = 0
        self._head = 0
        """How many of `_lines` are the first lines. Whatever is left out comes after them."""
        self._left_out = 0
        self._handed_on = 0
        """The number of the first line that has not been."""
        self._closed = False
        self.due_at = 0.0
        """When the writer next takes the lines of this running attempt."""

    def add(self, line: Line) -> None:
        if len(line[3]) > LONGEST_LINE:
            line = cleaned([line], self._attempt.masker, self._outbox.address)[0]
        with self._outbox.lock:
            lines = self._lines
            lines.append(line)
            size = self._size = self._size + len(line[3]) + PER_LINE
            if size <= HALF:
                self._head += 1
                return
            while self._size > 2 * HALF:
                self._size -= len(lines.pop(self._head)[3]) + PER_LINE
                self._left_out += 1

    def close(self, *, failed: bool) -> None:
        outbox = self._outbox
        with outbox.lock:
            if failed or not outbox.failed_only:
                self.hand_on()
            elif self._handed_on:
                self._cut(0, _ALL_LINES)
            self._closed, self._attempt.log = True, None
            outbox.running.discard(self)

    def hand_on(self) -> bool:
        """Give the writer the lines that it has not had, and return whether there were any. The caller has the lock."""
        lines, head, left_out, start = self._lines, self._head, self._left_out, self._handed_on
        end = len(lines) + left_out
        if start == end or self._closed:
            return False
        self._handed_on = end
        if start < head:
            self._put(start, lines[start:head])
        if end > head:
            first = max(start, head + left_out)
            self._put(first, lines[first - left_out : end - left_out])
        if left_out and start > head:
            self._cut(head, head + left_out)
        return True

    def _put(self, first: int, lines: list[Line]) -> None:
        row = self._attempt.row
        try:
            content = self._head, self._left_out, self._storable(lines)
            piece = Piece(row["id"], row["run_at"], row["waited"], row["attempt"], first, len(lines), content)
            self._outbox.put(_encode(piece))
        except Exception as error:  # It would get out into the executor, and the job would never end.
            self._outbox.trouble = f"They could not be masked or encoded: {type(error).__name__}."

    def _cut(self, start: int, end: int) -> None:
        row = self._attempt.row
        self._outbox.put_cut(_encode(Cut(row["id"], row["run_at"], row["waited"], start, end)))

    def _storable(self, lines: list[Line]) -> list[Line]:
        """One look at all the lines mostly shows that none needs cleaning."""
        masker, address = self._attempt.text_masker, self._outbox.address
        text = loggers = ""
        for _, _, logger, message in lines:
            text += message
            loggers += logger
        if masker is self._attempt.runtime.plain_masker and not masker.glance.finds_hint(text):
            text += loggers
            if storable.escape(address.redact(text)) == text:
                return lines
        return cleaned(lines, masker, address)


def cleaned(lines: list[Line], masker: Masker, address: Address) -> list[Line]:
    """Masked, storable and cut to a length."""
    clean = cleaner(masker, address)
    # One that has been cut is a little longer than the limit that it was cut to.
    return [
        (at, level, storable.escape(logger), clean(text, LONGEST_LINE - 50 * (len(text) > LONGEST_LINE)))
        for at, level, logger, text in lines
    ]
