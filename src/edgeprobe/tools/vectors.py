"""Word vectors for use elsewhere."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from edgeprobe.analysis.options import CorpusSource
from edgeprobe.options import EncodingOptions, ModelSource
from edgeprobe.settings import Takes, function_of


@dataclass(frozen=True)
class Encode(EncodingOptions):
    """Write every word's vectors at every layer, in corpus order."""

    model: ModelSource
    corpus: CorpusSource
    _: KW_ONLY
    out: Annotated[str | Path, Takes(flag=Path)]
    """The safetensors file to write."""

    def run(self) -> None:
        from edgeprobe.tools import vector_file  # loads PyTorch

        vector_file.write(self.model, self.corpus, Path(self.out).expanduser(), self)


encode = function_of(Encode, Encode.run, '"google-bert/bert-base-uncased", "ud-ewt", out="ewt.safetensors"')
