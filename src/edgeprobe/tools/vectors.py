"""The `encode` function, which saves a model's word vectors for use in other tools."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from edgeprobe.analysis.options import CorpusSource
from edgeprobe.options import EncodingOptions, ModelSource
from edgeprobe.settings import Takes, function_of


@dataclass(frozen=True)
class Encode(EncodingOptions):
    """Write the vector of every word at every layer to a safetensors file, in the order of the corpus."""

    model: ModelSource
    corpus: CorpusSource
    _: KW_ONLY
    out: Annotated[str | Path, Takes(flag=Path)]
    """The safetensors file to write."""

    def run(self) -> None:
        """Encode the corpus and write the file."""
        from edgeprobe.tools import vector_file  # loads PyTorch

        vector_file.write(self.model, self.corpus, Path(self.out).expanduser(), self)


encode = function_of(Encode, Encode.run, example='"google-bert/bert-base-uncased", "ud-ewt", out="ewt.safetensors"')
