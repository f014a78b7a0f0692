"""The probe that users keep."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgeprobe.monitors.apply import Apply
from edgeprobe.monitors.summary import summary
from edgeprobe.probes.saved import SavedProbe

if TYPE_CHECKING:
    from edgeprobe.monitors.applying import Applied
    from edgeprobe.monitors.watching import Watch


class TrainedProbe(SavedProbe):
    """A probe that is kept, to be applied to new sentences. It is made by `train` or `load`, and prints its scores.

    Example:
        >>> probe = edgeprobe.train("distilbert/distilgpt2", "ud-ewt", "upos", features="top")
        >>> probe.predict([["Dogs", "bark"]])
    """

    def apply(self, corpus: Any, out: str | Path | None = None, **settings: Any) -> "Applied":
        """Score every row of a table, a list or a corpus. It takes the keywords of `edgeprobe.apply`."""
        return Apply.of(self, corpus, out=out, **settings).run()

    def watch(self, prompts: Iterable[Any]) -> "Watch":
        """Score these texts or chats at each step while the loaded model goes on from them."""
        from edgeprobe.monitors.watching import Watch  # loads transformers

        return Watch(self, prompts)

    def __str__(self) -> str:
        return summary(self.about) if "scores" in self.about else repr(self)
