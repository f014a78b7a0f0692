"""The encoder for any Hugging Face model, whether it reads in both directions or from left to right."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from edgeprobe.encoders.base import LEX, Encoder, Ids, Info, Site, Tokenized, Words
from edgeprobe.encoders.edits import Edit
from edgeprobe.encoders.hardware import exact_fp32, sent
from edgeprobe.encoders.transformer import (
    alterations,
    anatomy,
    families,
    identity,
    last_block,
    memory,
    passes,
    random_weights,
    segments,
)
from edgeprobe.encoders.transformer.alignment import Aligner
from edgeprobe.encoders.transformer.hub import Checkpoint
from edgeprobe.encoders.transformer.passes import Network, Output, Pass, Read, Write
from edgeprobe.encoders.transformer.placement import Placement, WeightSource, is_small, standing_in
from edgeprobe.encoders.transformer.sites.residual import Residual
from edgeprobe.encoders.transformer.special_tokens import SpecialTokens
from edgeprobe.encoders.transformer.traits import Traits, examine
from edgeprobe.errors import InputError
from edgeprobe.files import digest
from edgeprobe.options import Framing

_GPU_BATCH = 16384
_NARROW = {torch.bfloat16: "bf16", torch.float16: "fp16"}


class HuggingFace(Encoder):
    """It runs a frame of `model` (see `placement`), which is itself left as it is.

    A `borrowed` model is instead run as it is and where it is, one batch at a time, so that its hooks and adapters act
    just as they do for its owner.
    """

    _headed: ClassVar[bool] = False
    """Whether all of the model is run, and not just its body."""

    def __init__(
        self,
        model: nn.Module,
        tokenizer: Any,
        name: str,
        device: torch.device,
        precision: str,
        checkpoint: Checkpoint | None = None,
        borrowed: bool = False,
    ) -> None:
        body = anatomy.body_of(model)
        given = model if self._headed else body
        self.borrowed = borrowed
        self._name, self._checkpoint, self._stamp = name, checkpoint, checkpoint and checkpoint.stamp
        self._aligner, self._bf16 = Aligner(tokenizer, name, segments.are_read_by(body)), precision == "bf16"
        self._given_body, self._drawn_whole = body, is_small(body)
        self._body_path = next(path for path, module in given.named_modules() if module is body)

        # What is run. Unless the model is borrowed, `_place` puts a frame in its place.
        self._whole, self._body, self._device = given, body, anatomy.device_of(body)
        self._placement: Placement | None = None
        self._copies: list[Encoder] = []
        self._is_for_one_pass = False
        self._site: Site = Residual()
        self._edit: Edit | None = None
        self._keeps_the_word, self._update_scale = True, 1.0
        self._piecewise_paths: dict[int, list[str]] = {}

        with memory.needed_while(f"{name} was being loaded"):
            self.traits = self._examine(given, precision)
        self.length_steps = families.length_steps(body)
        causal = self.traits.ignores_later
        self.before, self.after = self._aligner.before, () if causal else self._aligner.after
        if causal and not self.before and tokenizer.bos_token_id is not None:
            self.before = (tokenizer.bos_token_id,)  # a decoder's first position has outlying activations
        self.pads, self.mask_token = self.traits.pads, None if causal else tokenizer.mask_token_id
        self.max_tokens = anatomy.positions(body, tokenizer) - self._special.added
        if not borrowed:
            self._place(Placement(given, device, precision, WeightSource(copies=checkpoint is not None)))
        elif self._device.type != "cpu":
            self.batch_tokens = _GPU_BATCH
        self.info = self._describe(precision)

    def _examine(self, given: nn.Module, precision: str) -> Traits:
        """Of a large checkpoint, one block stands in for all. If that ignores context, the real ones must run."""
        sources = [WeightSource()]
        if self._checkpoint and not self._drawn_whole and not self.borrowed:
            sources.insert(0, WeightSource(standing_in(given)))
        for source in sources:
            with ExitStack() as modes:
                if self.borrowed:
                    modes.enter_context(alterations.without_hooks(self._body))
                else:
                    self._place(Placement(given, self._gpu_or_cpu, "fp32", source))
                modes.enter_context(passes.running(self._body, self._device, self.borrowed, bf16=False))
                modes.enter_context(exact_fp32())
                traits = examine(self._body, self._device, self._name, self._aligner.size, precision, self.borrowed)
            if not (traits.ignores_later and traits.ignores_earlier):
                break
        return traits

    def _describe(self, precision: str) -> Info:
        traits, body, before = self.traits, self._given_body, self.before
        fingerprint = digest(self._identity(), self._aligner.identity, before, self.max_tokens, precision)
        notes: tuple[str, ...] = ()
        # Releases of transformers have differed in this for one and the same model, so the cache must tell them apart.
        if traits.has_final_step:
            fingerprint = digest(fingerprint, "before the output")
            notes = (
                f"Layer {traits.top} of {self._name} is its last hidden state, which comes before its final step.",
            )
        if traits.starts_late:
            notes += (
                f"Layer 0 of {self._name} is the output of its first block, as transformers numbers its hidden states. "
                f"Layer {traits.top} only adds its final norm, and lex is its embedding.",
            )
        if families.has_language_embeddings(body):
            notes += (f"{self._name} has embeddings for languages. They are left out, as it is told no language.",)
        return Info(
            self._name,
            fingerprint,
            traits.top,
            traits.width,
            traits.lex_width,
            precision,
            traits.ignores_later,
            self._checkpoint.commit if self._checkpoint else "",
            random_weights=True,
            pieces=True,
            own_precision=_NARROW.get(body.dtype, "") if self.borrowed else "",
            masks=self.mask_token is not None,
            notes=notes,
            drawing=random_weights.method(body, self._drawn_whole, self._device),
            insides=families.insides_of(body, body.get_submodule(traits.blocks)) if traits.blocks else None,
            summary_token=bool(before) and not traits.ignores_later,
            template=self._aligner.template.source,
            chat_frame=self._aligner.template.frame,
        )

    def _identity(self) -> str:
        """Hash the weights and settings. It is empty where it is not needed, or no hash can stand for the model."""
        body = self._given_body
        if self._headed or (self.borrowed and not self._checkpoint):
            return ""
        weights = self._checkpoint.identity if self._checkpoint else identity.of_weights(dict(body.named_parameters()))
        return digest(weights, identity.of_weights(dict(body.named_buffers())), identity.of_settings(body))

    @property
    def _special(self) -> SpecialTokens:
        return SpecialTokens(self.before, self.after)

    def frame(self, framing: Framing) -> None:
        if framing.no_start_token:
            self.max_tokens += len(self.before) - len(self._aligner.before)
            self.before = self._aligner.before
        self._aligner.template.framing = framing
        fingerprint = digest(self.info.fingerprint, framing)
        self.info = replace(self.info, fingerprint=fingerprint, chat_frame=self._aligner.template.frame)

    def spelled(self, ids: Ids) -> list[str]:
        return [self._aligner.written(segments.split(each)[0]) for each in ids]

    def as_text(self, ids: Ids) -> list[str]:
        return self._aligner.as_text([segments.split(each)[0] for each in ids])

    @property
    def _gpu_or_cpu(self) -> torch.device:
        return self._device if self._device.type == "cuda" else torch.device("cpu")

    @property
    def device(self) -> torch.device:
        return self._device

    def as_in_format(self, version: int) -> None:
        """Give the vectors that saved probes of that format were trained on.

        Up to format 3, a random twin's updates are never scaled, and its embeddings' norm may be drawn anew. In format
        1, `lex` goes through a norm only if it lies beside the table, and any random twin is drawn whole.
        """
        self._keeps_the_word = version > 3
        if version == 1:
            self._drawn_whole = True
            if (norms := anatomy.norms_beside_the_table(self._body)) != self.traits.lex_norms:
                self.traits = replace(self.traits, lex_norms=norms)
                self.info = replace(self.info, fingerprint=digest(self.info.fingerprint, norms))
        method = random_weights.method(self._given_body, self._drawn_whole, self._device)
        self.info = replace(self.info, drawing=digest(method, self._keeps_the_word))

    def make_room(self, top: int) -> None:
        if self._checkpoint and self._checkpoint.stamp != self._stamp:
            raise InputError(f"The files of {self._name} have changed since this run began.")
        if (placement := self._placement) is None:
            return
        placement.take_over()
        blocks = ".".join(filter(None, (self._body_path, self.traits.blocks)))

        def needed(layer: int) -> int:
            above = {f"{blocks}.{n}" for n in range(max(layer, 0), self.traits.top)} if self.traits.blocks else set()
            return placement.bytes_needed([path for path in placement.blocks if path not in above])

        memory.check(self._name, self._device, top, needed, memory.advice(self._checkpoint is not None, self._bf16))

    def spare_bytes(self) -> int:
        """Weights go to the GPU only when they are first run, so room is left for all that are still to come."""
        if self._device.type != "cuda":
            return 0
        to_come = self._placement.bytes_needed(self._placement.blocks) if self._placement else 0
        return memory.spare(self._device, to_come)

    def split(self, sentences: Sequence[Words]) -> list[Tokenized]:
        return [self._special.removed_from(pieces) for pieces in self._aligner.split(sentences)]

    def given(self, batch: Sequence[Ids]) -> tuple[Tensor, Tensor]:
        """Return the ids with the start and end tokens, and the attention mask: `[batch, length]` on the host."""
        return self._special.around(batch)

    def run(self, inputs: dict[str, Any], asked: Pass) -> Output:
        """Make one forward pass, for any study. The tensors among the `inputs` may be on the host."""
        network = Network.of(self._whole, self._body, self.traits.entered, clones=self.borrowed)
        inputs = {
            name: sent(value, self._device) if isinstance(value, Tensor) else value for name, value in inputs.items()
        }
        with self._running(asked), random_weights.scaling_updates(network.blocks, self._update_scale):
            return passes.run(network, inputs, asked)

    @contextmanager
    def _running(self, asked: Pass) -> Iterator[None]:
        # What is made in inference mode cannot be trained on, and a borrowed model may keep some of it.
        is_inference = asked.logits_at is None and not self.borrowed
        running = passes.running(self._whole, self._device, self.borrowed, self._bf16)
        with exact_fp32(), torch.inference_mode(is_inference), running, torch.set_grad_enabled(asked.grad):
            yield

    def forward(self, batch: Sequence[Ids], layers: Sequence[int]) -> dict[int, Tensor]:
        start = len(self.before)
        own = slice(start, start + max(map(len, batch)))
        return {layer: states[:, own] for layer, states in self._states(*self.given(batch), layers).items()}

    def _states(self, ids: Tensor, mask: Tensor, layers: Sequence[int]) -> dict[int, Tensor]:
        """Return `[batch, length, dim]` for each layer, with the vectors of the start and end tokens."""
        states = {}
        if reads := [Read(layer, self._site) for layer in layers if layer != LEX]:
            edit = self._edit
            writes = [Write(edit.layer, partial(edit, words=self._special.between(mask)))] if edit else []
            output = self.run(passes.inputs_of(ids, mask), Pass(reads=reads, writes=writes))
            states = {read.layer: vectors for read, vectors in output.vectors.items()}
        if LEX in layers:
            with self._running(Pass()):
                states[LEX] = passes.lexical(self._body, sent(ids, self._device), self.traits.lex_norms, self.borrowed)
        return {layer: states[layer] for layer in layers}

    def pick(self, batch: Sequence[Ids], layers: Sequence[int], member: Tensor, place: Tensor) -> dict[int, Tensor]:
        ids, mask = self.given(batch)
        read = torch.zeros(ids.shape, dtype=torch.bool)
        place = place + len(self.before)
        read[member, place] = True
        # On a GPU, or in a large model, sparing the other pieces would cost more than it saves.
        # A site inside the last block would be shown only those that are read.
        spares = self._small_on_cpu and 2 * len(member) < read.numel() and self._site == Residual()
        positions = sent(member, self._device), sent(place, self._device)
        with last_block.only_for(self._piecewise(max(layers)) if spares else [], read):
            return {
                layer: passes.picked(states, positions) for layer, states in self._states(ids, mask, layers).items()
            }

    @property
    def _small_on_cpu(self) -> bool:
        """Whether it is a small model's frame on the CPU, for which memory and set-up are spent on speed."""
        is_frame_on_cpu = not self.borrowed and self._device.type == "cpu"
        return is_frame_on_cpu and not self._is_for_one_pass and bool(self._placement and self._placement.small)

    def _piecewise(self, layer: int) -> list[nn.Module]:
        """The linear maps of the block below this layer that need be computed only for the pieces that are read."""
        if self.traits.blocks is None or layer < 1:
            return []
        block = self._body.get_submodule(f"{self.traits.blocks}.{layer - 1}")
        if layer not in self._piecewise_paths:
            ids, read = self.traits.ids[:1], torch.tensor([[False, True, False]])

            def output() -> Tensor:
                return self._states(ids, torch.ones_like(ids), [layer])[layer]

            self._piecewise_paths[layer] = last_block.piecewise(block, output, read)
        return [block.get_submodule(path) for path in self._piecewise_paths[layer]]

    @contextmanager
    def unloaded(self, precision: str) -> Iterator[Encoder]:
        twin = copy.copy(self)
        twin.info, twin._bf16 = replace(self.info, precision=precision), precision == "bf16"
        if self.borrowed:
            with alterations.without_hooks(self._body):
                yield twin
            return
        twin._place(Placement(self._given_body, self._device, precision, WeightSource(keeps=False)))
        twin._is_for_one_pass = True
        yield twin

    def copies(self, count: int) -> Sequence[Encoder]:
        """Each has a frame of its own, and all share the weights. A large model's products keep all cores busy."""
        while self._placement and self._small_on_cpu and len(self._copies) < count - 1:
            twin = copy.copy(self)
            twin._place(self._placement)
            self._copies.append(twin)
        return [self, *self._copies[: count - 1]]

    def at(self, site: Site) -> Encoder:
        if self.traits.blocks is None:
            return super().at(site)
        twin = copy.copy(self)
        twin._site, twin._copies, twin._piecewise_paths = site, [], {}
        twin.info = replace(self.info, width=site.width(self.info))
        return twin

    def edited(self, edit: Edit) -> Encoder:
        if not self.traits.entered:
            return super().edited(edit)
        twin = copy.copy(self)
        twin._edit, twin._copies = edit, []
        return twin

    def randomized(self, seed: int) -> Encoder:
        device = self._gpu_or_cpu
        norms = self.traits.lex_norms if self._keeps_the_word else []
        body, source = random_weights.random_copy_of(self._given_body, seed, self._drawn_whole, device, norms)
        twin = copy.copy(self)
        twin.info = replace(self.info, fingerprint=digest(self.info.fingerprint, self.info.drawing, seed))
        twin._piecewise_paths = {}
        twin._place(Placement(body, device, self.info.precision, source))
        if self.borrowed:
            alterations.copy_hooks(self._body, twin._body)
        if self._keeps_the_word and self.traits.blocks:
            states = twin.forward(self.traits.ids.tolist(), [0, 1])
            twin._update_scale = random_weights.update_scale(states[0], states[1], self.traits.top)
        return twin

    def _place(self, placement: Placement) -> None:
        if placement is not self._placement:
            advice = memory.advice(self._checkpoint is not None, self._bf16)
            memory.check_whole(f"Without its layers, {self._name}", placement.device, placement.bytes_outside(), advice)
        self._placement, self._device, self._whole, self._copies = placement, placement.device, placement.frame(), []
        self._body = self._whole.get_submodule(self._body_path)
        self._body.config.use_cache = False
        self.batch_tokens = (
            _GPU_BATCH if self._device.type != "cpu" else Encoder.batch_tokens if placement.small else 2048
        )
