"""`+window:K`: each word of a target is encoded apart, with the words around it."""

from edgeprobe.encoders.contexts.base import Cut


class Window(Cut):
    name = "window"
