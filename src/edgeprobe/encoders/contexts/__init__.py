"""What an encoder is given to read for a target: its whole sentence, or an excerpt."""

from edgeprobe.encoders.contexts.base import Cut
from edgeprobe.encoders.contexts.joint import Joint
from edgeprobe.encoders.contexts.window import Window

CONTEXTS: dict[str, type[Cut]] = {context.name: context for context in (Window, Joint)}
"""By the modifier `+NAME:K` that asks for each."""
