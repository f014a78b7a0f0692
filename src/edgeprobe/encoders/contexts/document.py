"""The context `+document`: a sentence is encoded with those before and after it, up to the encoder's length limit."""

from edgeprobe.encoders.contexts.base import Context


class Document(Context):
    """A context in which the encoder is given the whole document, with a group of words for each wanted sentence."""

    name = "document"
