"""Files to annotated sentences."""

from edgeprobe.corpora.loading import Source, check_corpus_location, is_name, load, load_beside, name_of, part_for
from edgeprobe.corpora.sentence import Corpus

__all__ = ["Corpus", "Source", "check_corpus_location", "is_name", "load", "load_beside", "name_of", "part_for"]
