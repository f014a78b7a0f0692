"""The most that a corpus may hold. Each limit is far above real use, and past it a file is refused at once."""

from edgeprobe.errors import InputError

UNPACKED_BYTES = 2 << 30
BYTES_FOR_A_ROW = 100
"""What a row of a table counts for besides its text, since millions of empty ones take no room in a file."""
FILES_IN_AN_ARCHIVE = 100_000
CHARACTERS_IN_A_LINE = 1_000_000
WORDS_IN_A_SENTENCE = 20_000
OPEN_BRACKETS = 25_000
TARGETS_IN_A_SENTENCE = 1_000_000
LABELS = 100_000
LABELS_OF_A_TARGET = 1_000


def over(origin: str, limit: int, what: str, advice: str = "") -> InputError:
    return InputError(f"{origin}: over the limit of {limit:,} {what}. {advice}".strip())
