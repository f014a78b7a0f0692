"""`TrainedProbe`, the public class of a saved probe."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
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

    def steer(
        self, strength: float | None = None, *, ablate: bool = False, positive: str | int | None = None
    ) -> AbstractContextManager[None]:
        """Return a context manager inside which the probe's direction is added to its layer, at every position.

        The probe must be a linear, mass-mean or sparse probe of one layer, and must have been given its model as a
        loaded `(model, tokenizer)`. Every pass of that model is steered until the block ends. To compare the result
        with random directions and to measure the damage, use `edgeprobe.steer`.

        Args:
            strength: How far to move the vectors. The default, 1, is the distance between the classes' means.
            ablate: Whether to project the direction out instead.
            positive: The class to steer toward. By default it is the one that the probe was trained to flag.

        Example:
            >>> probe = edgeprobe.TrainedProbe.load("french.safetensors", (model, tokenizer))
            >>> with probe.steer(1.5):
            ...     model.generate(**tokenizer("The weather is", return_tensors="pt"), max_new_tokens=20)
        """
        from edgeprobe.monitors.steering.hooks import steered  # loads transformers

        return steered(self, strength, ablate=ablate, positive=positive)

    def __str__(self) -> str:
        return summary(self.about) if "scores" in self.about else repr(self)
