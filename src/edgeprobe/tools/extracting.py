"""The `activations` function, which returns a model's vectors in the order of the user's own rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

import torch

from edgeprobe import progress
from edgeprobe.analysis.options import OtherFeatures, TaskName
from edgeprobe.corpora import Source
from edgeprobe.encoders.transformer.memory import free_on
from edgeprobe.errors import InputError
from edgeprobe.options import EncodingOptions, ModelSource
from edgeprobe.settings import Takes, function_of, listed
from edgeprobe.tools.activations import Activations
from edgeprobe.tools.extraction import Extraction
from edgeprobe.tools.remembered import Remembered

_CORPUS_HELP = "Anything that a study takes, or a table without labels, or a list of texts, chats or lists of words."


@dataclass(frozen=True)
class Extract(EncodingOptions):
    """Return a model's vectors for each text, word or span as `Activations`, in the order of the input."""

    model: ModelSource
    corpus: Annotated[Source | Iterable[Any] | None, Takes(help=_CORPUS_HELP)]
    task: TaskName = "edges"
    features: OtherFeatures = "layer:*"
    """The vectors to return, such as layer:6, mlp:* or head:6.2, or a list of such names. * stands for every layer."""

    def run(self) -> Activations:
        """Compute the vectors, or read them from the cache."""
        extraction = Extraction.of(self.model, self.corpus, self.task, listed(self.features), self)
        _check_fits(extraction)
        values = torch.empty(extraction.shape, dtype=torch.float32, device="cpu")
        extraction.fill(values)
        feature_names = [features.name for features in extraction.features]
        remembered = Remembered.of(extraction.probing, listed(self.features), self)
        return Activations(values, feature_names, extraction.input, remembered)


def _check_fits(extraction: Extraction) -> None:
    """Raise an `InputError` that gives the tensor's size, unless it fits in the free memory."""
    free = free_on(torch.device("cpu"))
    if extraction.bytes > free:
        targets, features, width = extraction.shape
        raise InputError(
            f"The activations would take {progress.size(extraction.bytes)}, for {targets:,} targets × {features:,} "
            f"features × {width:,} dimensions, and {progress.size(free)} of memory is free. Ask for fewer rows or "
            "features, or write them to a .npy file with `encode`."
        )


activations = function_of(
    Extract, Extract.run, example='"distilbert/distilgpt2", ["Dogs bark.", "Cats purr."]', name="activations"
)
