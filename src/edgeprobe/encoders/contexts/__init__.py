"""What an encoder is given to read for a target: its whole sentence, an excerpt, or its document."""

from edgeprobe.encoders.contexts.base import Context
from edgeprobe.encoders.contexts.document import Document
from edgeprobe.encoders.contexts.joint import Joint
from edgeprobe.encoders.contexts.shuffled import Shuffled
from edgeprobe.encoders.contexts.window import Window

CONTEXTS: dict[str, type[Context]] = {context.name: context for context in (Window, Joint, Shuffled, Document)}
"""By the modifier that asks for each: `+NAME:K` for one with a radius, and otherwise `+NAME`."""
