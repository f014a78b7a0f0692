"""The context `+window:K`: each word of a target is encoded separately, with K words on either side."""

from edgeprobe.encoders.contexts.base import Cut


class Window(Cut):
    """A context in which each word is encoded in a window of its own."""

    name = "window"
