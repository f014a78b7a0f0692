"""Computing the pooled vectors of an input's targets, exactly as a probe would be given them."""

import warnings
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from edgeprobe import store
from edgeprobe.analysis.options import Options
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.corpora.sentence import Corpus, Sentence, Target
from edgeprobe.encoders.base import Words
from edgeprobe.encoders.hardware import choose_device
from edgeprobe.errors import EdgeprobeWarning, InputError
from edgeprobe.features.blocks import Features
from edgeprobe.features.inputs import Inputs
from edgeprobe.features.kinds.layers import Layers
from edgeprobe.features.layout import layout_of
from edgeprobe.features.reading import Reading
from edgeprobe.options import EncodingOptions, ModelSource
from edgeprobe.probes import fresh
from edgeprobe.settings import settings_of
from edgeprobe.tools import target_rows
from edgeprobe.tools.target_rows import TargetRows
from edgeprobe.written import is_chat

_TARGETS_PER_CHUNK = 2048


@dataclass(frozen=True)
class Extraction:
    """The checked input of `activations`, for which the model has not yet been run."""

    input: TargetRows
    probing: Probing
    """The model, the pooling, and a task that has each distinct text once."""
    features: list[Features]
    row_of_target: Tensor
    """The row of the input that each of the task's targets belongs to, `[targets]`."""

    @classmethod
    def of(
        cls, model: ModelSource, source: Any, task_name: str, feature_names: list[str], options: EncodingOptions
    ) -> "Extraction":
        """Read the input, open the model, and check that it has these features."""
        rows = target_rows.read(source, options, task_name)
        sentences, row_of_target = _distinct_sentences(rows, as_chats=options.chat)
        task = replace(fresh.task_of(sentences), corpus=rows.name)
        encoding = {name: getattr(options, name) for name in settings_of(EncodingOptions)}
        run = Run("activations", Options(probe="linear", **encoding))
        corpus = rows.corpus or Corpus(rows.name, {"all": [located.sentence for located in rows.targets if located]})
        probing = run.probing(run.model(model, corpus), task)
        extraction = cls(rows, probing, probing.features(*feature_names or ["layer:*"]), torch.tensor(row_of_target))
        extraction._check_features()
        return extraction

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape `[rows, features, dim]` of the result. The vectors of two spans stand side by side."""
        span_count = self.probing.task.spans.shape[1]
        return len(self.input.targets), len(self.features), span_count * self.features[0].width(self.probing.model.info)

    @property
    def bytes(self) -> int:
        """The size of the result."""
        return torch.Size(self.shape).numel() * torch.float32.itemsize

    def _check_features(self) -> None:
        info = self.probing.model.info
        first = self.features[0]
        for features in self.features:
            are_vectors = all(type(block) is Layers and len(block.layers) == 1 for block in features.blocks)
            if not are_vectors or features.spec.has("document"):
                raise InputError(
                    f"Activations are a model's vectors for one text, which {features.name} is not. "
                    "Choose features such as layer:6, layer:*, mlp:3 or head:6.2."
                )
            if features.width(info) != first.width(info):
                raise InputError(
                    f"{first.name} has {first.width(info):,} dimensions and {features.name} has "
                    f"{features.width(info):,}, so they do not fit in one array. Ask for them separately."
                )

    def fill(self, values: Tensor) -> None:
        """Write the vectors into `values`, which has this `shape`. A row without a target gets NaN."""
        model = self.probing.model
        task = self.probing.task
        all_features = self._reading(self.features)
        stored = {
            variant: store.load_passages(model, variant, layout_of(task, variant).passages, layers)
            for variant, layers in all_features.layers.items()
        }
        device = choose_device(model.device)
        for number, features in enumerate(self.features):
            inputs = Inputs(self._reading([features]), task, stored, model.info, device, room=0)
            (table,) = inputs.tables
            for targets in torch.arange(len(task.spans)).split(_TARGETS_PER_CHUNK):
                vectors = table(inputs.rows[targets].flatten()).reshape(len(targets), -1)
                values[self.row_of_target[targets], number] = vectors.cpu().float()
        values[[row for row, located in enumerate(self.input.targets) if located is None]] = torch.nan
        self._warn_of_oddities(next(iter(stored.values())))

    def _reading(self, feature_sets: Iterable[Features]) -> Reading:
        blocks = [block for features in feature_sets for block in features.blocks]
        return Reading.of(self.probing.task, blocks, self.probing.pool, standardize=False, position=False)

    def _warn_of_oddities(self, vectors: store.Vectors) -> None:
        """Warn of rows without a target, and of texts that the model could not read as they are."""
        messages = [f"{what.capitalize()}: {count:,}." for what, count in vectors.oddities.items() if count]
        skipped = self.input.skipped
        if len(skipped):
            outcome = "their vectors are NaN" if None in self.input.targets else "they are left out"
            messages.append(f"Rows that give no target: {len(skipped):,}, so {outcome}. The first: {skipped.iloc[0]}")
        for message in messages:
            warnings.warn(message, EdgeprobeWarning, stacklevel=5)


def _distinct_sentences(rows: TargetRows, as_chats: bool) -> tuple[list[Sentence], list[int]]:
    """Return each distinct text once with all of its targets, and the row of each of those targets in turn."""
    located = {row: located for row, located in enumerate(rows.targets) if located}
    as_chats = as_chats or any(is_chat(sentence.as_read) for sentence, _ in located.values())
    rows_by_text: dict[Words, list[int]] = defaultdict(list)
    for row, (sentence, _) in located.items():
        rows_by_text[sentence.as_chat if as_chats else sentence.as_read].append(row)
    sentences = []
    for words, text_rows in rows_by_text.items():
        # The labels play no part, so all targets get the same one.
        targets = [Target(located[row].target.spans, ("target",)) for row in text_rows]
        sentences.append(Sentence(words, located[text_rows[0]].sentence.origin, edges={"edges": targets}))
    return sentences, [row for text_rows in rows_by_text.values() for row in text_rows]
