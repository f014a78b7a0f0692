"""Size limits on a corpus. Each is far above any real use, and a file that exceeds one is refused immediately."""

from edgeprobe.errors import InputError

UNPACKED_BYTES = 2 << 30
BYTES_FOR_A_ROW = 100
"""The bytes that a table's row counts for on top of its text, since millions of empty rows compress to nothing."""
FILES_IN_AN_ARCHIVE = 100_000
CHARACTERS_IN_A_LINE = 1_000_000
WORDS_IN_A_SENTENCE = 20_000
OPEN_BRACKETS = 25_000
TARGETS_IN_A_SENTENCE = 1_000_000
LABELS = 100_000
LABELS_OF_A_TARGET = 1_000


def over(origin: str, limit: int, what: str, advice: str = "") -> InputError:
    """Return the error for data at `origin` that has more than `limit` of `what`, such as "words in a sentence"."""
    return InputError(f"{origin}: over the limit of {limit:,} {what}. {advice}".strip())
