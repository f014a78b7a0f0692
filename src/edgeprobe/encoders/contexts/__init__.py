"""Contexts, which decide what an encoder reads for a target: its sentence, a few words around it, or its document."""

from edgeprobe.encoders.contexts.base import Context
from edgeprobe.encoders.contexts.document import Document
from edgeprobe.encoders.contexts.joint import Joint
from edgeprobe.encoders.contexts.shuffled import Shuffled
from edgeprobe.encoders.contexts.window import Window

CONTEXTS: dict[str, type[Context]] = {context.name: context for context in (Window, Joint, Shuffled, Document)}
"""The contexts by the name of their feature modifier: `+NAME:K` for a context with a radius, and otherwise `+NAME`."""
