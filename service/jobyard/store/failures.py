"""Error text as it is stored: with secrets masked, and cut to a length."""

from collections.abc import Callable

from jobyard.security.masking import Masker
from jobyard.store.connect.url import Address
from jobyard.values import storable

MAX_MESSAGE = 2_000
MAX_TRACEBACK = 16_000
_LONGEST_REASON = 200
_MARGIN = 50_000
"""So much of what is cut away is masked with what is kept, so that no half of a secret is left."""


def cleaner(masker: Masker, address: Address) -> Callable[[str, int], str]:
    """A function that masks a text, makes it storable and cuts it to a length."""

    def masked(text: str) -> str:
        return storable.escape(masker.text(address.redact(text)))

    def clean(text: str, limit: int) -> str:
        skipped = max(0, len(text) - 2 * _MARGIN)
        text = masked(text[:_MARGIN]) + masked(text[-_MARGIN:]) if skipped else masked(text)
        if len(text) <= limit:
            return text
        return (
            f"{text[: limit // 2]} [... {len(text) + skipped - limit:,} characters left out ...] {text[-limit // 2 :]}"
        )

    return clean


def snooze_reason(given: object, masker: Masker, address: Address) -> str | None:
    """As one line."""
    reason = cleaner(masker, address)(given, _LONGEST_REASON) if isinstance(given, str) else ""
    return " ".join(reason.split()) or None
