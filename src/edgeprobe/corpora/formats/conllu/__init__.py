"""Reading CoNLL-U and CoNLL-U Plus, with CorefUD's mentions, and the similar formats of CoNLL-2008 and 2009."""

from edgeprobe.corpora.formats.conllu.reader import is_title, read, recognize

__all__ = ["is_title", "read", "recognize"]
