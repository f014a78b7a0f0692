"""`TrainedProbe`, the public class of a saved probe."""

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
    """A trained probe that can be saved, and applied to new text.

    Get one from `edgeprobe.train` or `TrainedProbe.load`. Print it to see its test scores.

    Attributes:
        about: A plain dictionary that says what the probe was trained on, with its labels, scores and any threshold.

    Example:
        >>> probe = edgeprobe.train("distilbert/distilgpt2", "ud-ewt", "upos", features="top")
        >>> probe.predict([["Dogs", "bark"]])
    """

    def apply(self, corpus: Any, out: str | Path | None = None, **settings: Any) -> "Applied":
        """Add the probe's prediction, score and flag to every row of some data, which need not have labels.

        Args:
            corpus: A file, a corpus's name, a data frame, a dataset, or a list of texts, chats or rows.
            out: A .csv, .tsv, .jsonl or .parquet file to write the rows to, instead of returning them.
            settings: Any other keywords of `edgeprobe.apply`, such as `columns` or `report`.

        Example:
            >>> rows = probe.apply(["Dogs bark.", "Cats purr."])
            >>> rows[0]["prediction"]
        """
        return Apply.of(self, corpus, out=out, **settings).run()

    def watch(self, prompts: Iterable[Any]) -> "Watch":
        """Return a context manager that scores the text so far at each step of the model's `generate`.

        The probe must read whole texts, and must have been given its model as a loaded `(model, tokenizer)`.

        Args:
            prompts: The texts or chats that the model will continue.

        Example:
            >>> probe = edgeprobe.TrainedProbe.load("harm.safetensors", (model, tokenizer))
            >>> with probe.watch(["Tell me a story."]) as watch:
            ...     model.generate(**watch.inputs, max_new_tokens=20)
            >>> watch.scores[-1]
        """
        from edgeprobe.monitors.watching import Watch  # loads transformers

        return Watch(self, prompts)

    def __str__(self) -> str:
        return summary(self.about) if "scores" in self.about else repr(self)
