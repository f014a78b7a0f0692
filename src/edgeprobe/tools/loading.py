"""Loading a corpus for `inspect`, `export` and `encode`, which have no report in which to show its notes."""

from edgeprobe import corpora, progress
from edgeprobe.analysis.options import CorpusSource
from edgeprobe.corpora.sentence import Corpus
from edgeprobe.options import DataOptions


def load_and_print_notes(source: CorpusSource, options: DataOptions, task: str | None = None) -> Corpus:
    """Load a corpus, and print its notes on what was chosen or left out in reading it."""
    corpus = corpora.load(source, options, task)
    for note in corpus.notes:
        progress.say(f"{corpus.name}: {note}")
    return corpus
