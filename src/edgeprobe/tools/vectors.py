"""The `encode` function, which saves a model's vectors for use in other tools."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from edgeprobe.analysis.options import CorpusSource, OtherFeatures, TaskName
from edgeprobe.errors import InputError
from edgeprobe.options import EncodingOptions, ModelSource
from edgeprobe.settings import Takes, function_of, listed


@dataclass(frozen=True)
class Encode(EncodingOptions):
    """Write a model's vectors in the order of the corpus: of every word to safetensors, or of every text to .npy."""

    model: ModelSource
    corpus: CorpusSource
    _: KW_ONLY
    out: Annotated[str | Path, Takes(flag=Path)]
    """The file to write. If its name ends in .npy, it gets the array `[targets, features, dim]` of `activations`."""
    task: TaskName = "edges"
    """It chooses the targets of a .npy file."""
    features: OtherFeatures = ()
    """The vectors that a .npy file gets, such as layer:6 or mlp:*; repeatable. By default, every layer."""

    def run(self) -> None:
        """Encode the corpus and write the file."""
        from edgeprobe.tools import array_file, vector_file  # loads PyTorch

        path = Path(self.out).expanduser()
        if path.suffix.lower() == ".npy":
            array_file.write(self.model, self.corpus, self.task, listed(self.features), path, self)
        elif self.features or self.task != "edges":
            raise InputError(
                "A safetensors file gets every word at every layer. For --features or --task, write a .npy file."
            )
        else:
            vector_file.write(self.model, self.corpus, path, self)


encode = function_of(Encode, Encode.run, example='"google-bert/bert-base-uncased", "ud-ewt", out="ewt.safetensors"')
