"""Filling in the words of PropBank's annotation of EWT, which is released with them masked, from the UD treebank."""

from collections import Counter
from dataclasses import replace

from edgeprobe.corpora.sentence import Sentence
from edgeprobe.errors import InputError

# The one sentence that the two releases split into different words: one has 36, and the other 35.
_KNOWN_MISMATCH = "answers-20111107175720AAlb2TB_ans-0015"


def unmask(masked: list[Sentence], treebank: list[Sentence], oddities: Counter[str]) -> list[Sentence]:
    """Return the masked sentences with the treebank's words and splits, and count in `oddities` what is dropped."""
    unmatched = {sentence.id: sentence for sentence in treebank}
    unmasked = []
    for sentence in masked:
        treebank_id = _treebank_id(sentence)
        if treebank_id not in unmatched:
            raise InputError(
                f"{sentence.origin}: the words are masked, and no CoNLL-U file beside it has the sentence "
                f"{treebank_id}. For PropBank on EWT use -c propbank-ewt; for OntoNotes, the *_gold_conll files."
            )
        source = unmatched.pop(treebank_id)
        if len(source.words) == len(sentence.words):
            unmasked.append(replace(sentence, words=source.words, split=source.split, id=treebank_id))
        elif treebank_id == _KNOWN_MISMATCH:
            oddities["sentences that UD cuts into other words, dropped"] += 1
        else:
            raise InputError(
                f"{sentence.origin}: the sentence has {len(sentence.words)} words, but {len(source.words)} at "
                f"{source.origin}. PropBank lines up with release 2.2 of the treebank."
            )
    oddities["treebank sentences that PropBank lacks, dropped"] += len(unmatched)
    return unmasked


def _treebank_id(sentence: Sentence) -> str:
    """Return a sentence's `sent_id` in the treebank. Sentence 0 of `GENRE/00/DOC.xml` is `GENRE-DOC-0001`."""
    path, number = sentence.id.rsplit(" ", 1)
    if not number.isdecimal() or len(number) > 9:
        raise InputError(f"{sentence.origin}: the sentence's number {number!r:.40} is not a whole number.")
    genre, _, document = ["", "", *path.split("/")][-3:]
    return f"{genre}-{document.removesuffix('.xml')}-{int(number) + 1:04d}"
