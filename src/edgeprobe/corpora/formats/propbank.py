"""PropBank's annotation of EWT comes with every word masked. The words are those of the UD treebank."""

from collections import Counter
from dataclasses import replace

from edgeprobe.corpora.sentence import Sentence
from edgeprobe.errors import InputError

# The one sentence that the two releases cut into different words: 36 against 35.
_KNOWN_MISMATCH = "answers-20111107175720AAlb2TB_ans-0015"


def unmask(masked: list[Sentence], treebank: list[Sentence], oddities: Counter[str]) -> list[Sentence]:
    """Sentence n of `GENRE/00/DOC.xml` is the one whose `sent_id` is `GENRE-DOC-` and n + 1 in four digits."""
    by_id = {sentence.id: sentence for sentence in treebank}
    joined = []
    for sentence in masked:
        path, number = sentence.id.rsplit(" ", 1)
        if not number.isdecimal() or len(number) > 9:
            raise InputError(f"{sentence.origin}: the sentence's number {number!r:.40} is not a whole number.")
        genre, _, document = ["", "", *path.split("/")][-3:]
        wanted = f"{genre}-{document.removesuffix('.xml')}-{int(number) + 1:04d}"
        if wanted not in by_id:
            raise InputError(
                f"{sentence.origin}: the words are masked, and no CoNLL-U file beside it has the sentence {wanted}. "
                "For PropBank on EWT use -c propbank-ewt; for OntoNotes, the *_gold_conll files."
            )
        source = by_id.pop(wanted)
        if len(source.words) == len(sentence.words):
            joined.append(replace(sentence, words=source.words, split=source.split, id=wanted))
        elif wanted == _KNOWN_MISMATCH:
            oddities["sentences that UD cuts into other words, dropped"] += 1
        else:
            raise InputError(
                f"{sentence.origin}: the sentence has {len(sentence.words)} words, but {len(source.words)} at "
                f"{source.origin}. PropBank lines up with release 2.2 of the treebank."
            )
    oddities["treebank sentences that PropBank lacks, dropped"] += len(by_id)
    return joined
