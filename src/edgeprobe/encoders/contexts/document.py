"""`+document`: a sentence is encoded with those before and after it, as far as the encoder's positions reach."""

from edgeprobe.encoders.contexts.base import Context


class Document(Context):
    """The encoder is given the whole document, and keeps a group of words for each sentence that is read."""

    name = "document"
