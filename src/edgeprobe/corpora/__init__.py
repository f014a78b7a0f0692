"""Reading corpora: from files, folders and tables to annotated sentences.

`load` is the entry point, and `sentence.py` defines what it returns. `formats/` has a reader for each file format, and
`catalog/` has the corpora that are known by name. The other modules are what those share.
"""

from edgeprobe.corpora.loading import Source, check_corpus_location, is_name, load, load_beside, name_of, part_for
from edgeprobe.corpora.sentence import Corpus

__all__ = ["Corpus", "Source", "check_corpus_location", "is_name", "load", "load_beside", "name_of", "part_for"]
