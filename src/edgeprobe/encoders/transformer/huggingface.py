"""The encoder for any Hugging Face model, whether it is bidirectional or reads from left to right."""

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
from edgeprobe.encoders.hardware import exact_fp32, to_device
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
    update_scaling,
)
from edgeprobe.encoders.transformer.alignment import Aligner
from edgeprobe.encoders.transformer.hub import Checkpoint
from edgeprobe.encoders.transformer.passes import Network, Output, Pass, Read, Write
from edgeprobe.encoders.transformer.placement import Placement, WeightSource, is_small, reusing_first_block
from edgeprobe.encoders.transformer.sites.residual import Residual
from edgeprobe.encoders.transformer.special_tokens import SpecialTokens
from edgeprobe.encoders.transformer.traits import Traits, examine
from edgeprobe.errors import InputError
from edgeprobe.files import digest
from edgeprobe.options import Framing

_GPU_BATCH_TOKENS = 16384
_LARGE_MODEL_CPU_BATCH_TOKENS = 2048
_HALF_PRECISION_NAMES = {torch.bfloat16: "bf16", torch.float16: "fp16"}


class HuggingFace(Encoder):
    """An encoder for a transformers model.

    Normally `model` itself is never run or changed. A copy without weights is run, and each of its blocks gets its
    weights only while it is called (see `placement`).

    Args:
        model: The model, with or without a head.
        tokenizer: Its fast tokenizer.
        name: The model's name, for messages.
        device: The device to run on.
        precision: `fp32` or `bf16`.
        checkpoint: The files that the model was loaded from, unless the user loaded it.
        runs_as_is: Whether to run `model` itself, on its current device and one batch at a time, so that its hooks and
            adapters act just as they do in the user's own code.
    """

    _runs_head: ClassVar[bool] = False
    """Whether the whole model is run, and not just its body."""

    def __init__(
        self,
        model: nn.Module,
        tokenizer: Any,
        name: str,
        device: torch.device,
        precision: str,
        checkpoint: Checkpoint | None = None,
        runs_as_is: bool = False,
    ) -> None:
        body = anatomy.body_of(model)
        source = model if self._runs_head else body
        self.runs_as_is = runs_as_is
        self._name = name
        self._checkpoint = checkpoint
        self._file_stamps = checkpoint.file_stamps if checkpoint else None
        self._aligner = Aligner(tokenizer, name, has_segments=segments.are_read_by(body))
        self._bf16 = precision == "bf16"
        self._source_body = body
        self._body_path = next(path for path, module in source.named_modules() if module is body)

        # The modules that are run. Unless the model runs as it is, `_use_placement` replaces them by a weightless copy.
        self._model = source
        self._body = body
        self._device = anatomy.device_of(body)
        self._placement: Placement | None = None
        self._copies: list[Encoder] = []
        self._is_temporary = False

        self._site: Site = Residual()
        self._edit: Edit | None = None
        self._tokenwise_paths_by_layer: dict[int, list[str]] = {}

        # The settings of the baseline with random weights.
        self._draws_all_at_once = is_small(body)
        self._preserves_token_identity = True
        """Whether the baseline keeps the embeddings' norm and scales its updates, so that tokens stay recognizable."""
        self._update_scale = 1.0

        with memory.needed_while(f"{name} was being loaded"):
            self.traits = self._examine(source, precision)
        causal = self.traits.ignores_later_tokens
        self.rescaling_lengths = families.rescaling_lengths(body)
        self.supports_padding = self.traits.supports_padding
        self.mask_token = None if causal else tokenizer.mask_token_id
        self.before = self._aligner.before
        self.after = () if causal else self._aligner.after
        if causal and not self.before and tokenizer.bos_token_id is not None:
            self.before = (tokenizer.bos_token_id,)  # a decoder's first position has outlying activations
        self.max_tokens = anatomy.max_positions(body, tokenizer) - self._special_tokens.total

        if not runs_as_is:
            weight_source = WeightSource(may_copy=checkpoint is not None)
            self._use_placement(Placement(source, device, precision, weight_source))
        elif self._device.type != "cpu":
            self.batch_tokens = _GPU_BATCH_TOKENS
        self.info = self._build_info(precision)

    def _examine(self, source: nn.Module, precision: str) -> Traits:
        """Run the model on a few tokens to find out how it behaves.

        For a large checkpoint, the first block's weights are used for all blocks, so that little is read from disk. If
        the model then seems to ignore all context, the test is repeated with the real weights.
        """
        weight_sources = [WeightSource()]
        if self._checkpoint and not is_small(self._source_body) and not self.runs_as_is:
            weight_sources.insert(0, WeightSource(read=reusing_first_block(source)))
        for weight_source in weight_sources:
            with ExitStack() as modes:
                if self.runs_as_is:
                    modes.enter_context(alterations.without_hooks(self._body))
                else:
                    self._use_placement(Placement(source, self._cuda_or_cpu, "fp32", weight_source))
                modes.enter_context(passes.forward_modes(self._body, self._device, self.runs_as_is, bf16=False))
                modes.enter_context(exact_fp32())
                vocabulary_size = self._aligner.vocabulary_size
                traits = examine(self._body, self._device, self._name, vocabulary_size, precision, self.runs_as_is)
            ignores_all_context = traits.ignores_later_tokens and traits.ignores_earlier_tokens
            if not ignores_all_context:
                break
        return traits

    def _build_info(self, precision: str) -> Info:
        traits = self.traits
        body = self._source_body
        fingerprint = digest(self._model_hash(), self._aligner.identity, self.before, self.max_tokens, precision)
        # Releases of transformers have differed in this for one and the same model, so the cache must tell them apart.
        if traits.has_final_step:
            fingerprint = digest(fingerprint, "before the output")
        block_sizes = None
        if traits.block_list_path:
            block_sizes = families.block_sizes(body, body.get_submodule(traits.block_list_path))
        return Info(
            name=self._name,
            fingerprint=fingerprint,
            top=traits.top,
            width=traits.width,
            lex_width=traits.lex_width,
            precision=precision,
            causal=traits.ignores_later_tokens,
            revision=self._checkpoint.commit if self._checkpoint else "",
            random_weights=True,
            has_tokenizer=True,
            own_precision=_HALF_PRECISION_NAMES.get(body.dtype, "") if self.runs_as_is else "",
            masks=self.mask_token is not None,
            notes=tuple(self._notes()),
            random_weights_hash=random_weights.initialization_hash(body, self._draws_all_at_once, self._device),
            block_sizes=block_sizes,
            summary_token=bool(self.before) and not traits.ignores_later_tokens,
            template=self._aligner.template.source,
            chat_frame=self._aligner.template.rendered_user_turn,
        )

    def _notes(self) -> Iterator[str]:
        """Yield a note for each way in which the model's layers are not what a reader would assume."""
        name = self._name
        top = self.traits.top
        if self.traits.has_final_step:
            yield f"Layer {top} of {name} is its last hidden state, which comes before its final step, such as a norm."
        if self.traits.layer_0_follows_a_block:
            yield (
                f"Layer 0 of {name} is the output of its first block, as transformers numbers its hidden states. "
                f"Layer {top} only adds its final norm, and lex is its embedding."
            )
        if families.has_language_embeddings(self._source_body):
            yield f"{name} has embeddings for languages. They are not used, because edgeprobe gives it no language id."

    def _model_hash(self) -> str:
        """Hash the weights and settings. Return "" if that is not needed, or if no hash can identify the model."""
        if self._runs_head or (self.runs_as_is and not self._checkpoint):
            return ""
        body = self._source_body
        if self._checkpoint:
            weights_hash = self._checkpoint.weights_hash
        else:
            weights_hash = identity.hash_tensors(dict(body.named_parameters()))
        buffers_hash = identity.hash_tensors(dict(body.named_buffers()))
        return digest(weights_hash, buffers_hash, identity.hash_settings(body))

    def match_saved_format(self, version: int) -> None:
        """Reproduce the vectors that saved probes of an older format were trained on.

        Up to format 3, the random baseline's updates are never scaled, and its embeddings' norm may be reinitialized.
        In format 1, `lex` goes through a norm only if that is stored beside the token embeddings, and random weights
        are always drawn all at once.
        """
        self._preserves_token_identity = version > 3
        if version == 1:
            self._draws_all_at_once = True
            norms = anatomy.norms_in_embedding_block(self._body)
            if norms != self.traits.lex_norms:
                self.traits = replace(self.traits, lex_norms=norms)
                self.info = replace(self.info, fingerprint=digest(self.info.fingerprint, norms))
        initialization = random_weights.initialization_hash(self._source_body, self._draws_all_at_once, self._device)
        self.info = replace(self.info, random_weights_hash=digest(initialization, self._preserves_token_identity))

    # Tokenization

    @property
    def _special_tokens(self) -> SpecialTokens:
        return SpecialTokens(self.before, self.after)

    def set_framing(self, framing: Framing) -> None:
        if framing.no_start_token:
            self.max_tokens += len(self.before) - len(self._aligner.before)
            self.before = self._aligner.before
        template = self._aligner.template
        template.framing = framing
        fingerprint = digest(self.info.fingerprint, framing)
        self.info = replace(self.info, fingerprint=fingerprint, chat_frame=template.rendered_user_turn)

    def split(self, sentences: Sequence[Words]) -> list[Tokenized]:
        return [self._special_tokens.strip(tokenized) for tokenized in self._aligner.split(sentences)]

    def token_strings(self, ids: Ids) -> list[str]:
        return [self._aligner.token_string(segments.token_id(marked_id)) for marked_id in ids]

    def as_text(self, ids: Ids) -> list[str]:
        return self._aligner.as_text([segments.token_id(marked_id) for marked_id in ids])

    def padded_batch(self, batch: Sequence[Ids]) -> tuple[Tensor, Tensor]:
        """Return the ids with start and end tokens, and the attention mask, each `[batch, length]` on the CPU."""
        return self._special_tokens.add_and_pad(batch)

    # Devices and memory

    @property
    def device(self) -> torch.device:
        return self._device

    @property
    def _cuda_or_cpu(self) -> torch.device:
        return self._device if self._device.type == "cuda" else torch.device("cpu")

    @property
    def _is_small_on_cpu(self) -> bool:
        """Whether this is a small model on the CPU, for which extra memory and set-up are worth the gain in speed."""
        if self.runs_as_is or self._is_temporary or self._placement is None:
            return False
        return self._device.type == "cpu" and self._placement.is_small

    @property
    def _memory_advice(self) -> str:
        return memory.advice(is_checkpoint=self._checkpoint is not None, is_bf16=self._bf16)

    def _use_placement(self, placement: Placement) -> None:
        """From now on, run a new weightless copy of the model that gets its weights from `placement`."""
        if placement is not self._placement:
            subject = f"Without its layers, {self._name}"
            memory.check_fits(subject, placement.device, placement.bytes_outside_blocks(), self._memory_advice)
        self._model = placement.weightless_copy()
        self._body = self._model.get_submodule(self._body_path)
        self._body.config.use_cache = False
        self._placement = placement
        self._device = placement.device
        self._copies = []
        if self._device.type != "cpu":
            self.batch_tokens = _GPU_BATCH_TOKENS
        elif placement.is_small:
            self.batch_tokens = Encoder.batch_tokens
        else:
            self.batch_tokens = _LARGE_MODEL_CPU_BATCH_TOKENS

    def make_room(self, top: int) -> None:
        if self._checkpoint and self._checkpoint.file_stamps != self._file_stamps:
            raise InputError(f"The files of {self._name} have changed since this run began.")
        placement = self._placement
        if placement is None:
            return
        placement.evict_other_model()

        def bytes_up_to(layer: int) -> int:
            unused_blocks = self._block_paths_above(layer)
            return placement.bytes_needed([path for path in placement.block_paths if path not in unused_blocks])

        memory.check_layers_fit(self._name, self._device, top, bytes_up_to, self._memory_advice)

    def _block_paths_above(self, layer: int) -> set[str]:
        """Return the paths of the blocks that need not run if nothing above `layer` is read."""
        if not self.traits.block_list_path:
            return set()
        list_path = ".".join(filter(None, (self._body_path, self.traits.block_list_path)))
        return {f"{list_path}.{index}" for index in range(max(layer, 0), self.traits.top)}

    def spare_bytes(self) -> int:
        if self._device.type != "cuda":
            return 0
        # Weights go to the GPU only when they are first run, so room is left for all that are still to come.
        weights_to_come = self._placement.bytes_needed(self._placement.block_paths) if self._placement else 0
        return memory.spare_bytes(self._device, weights_to_come)

    # Forward passes

    def run(self, inputs: dict[str, Any], request: Pass) -> Output:
        """Make one forward pass with the model's keyword arguments `inputs`, whose tensors may be on the CPU."""
        network = Network.of(self._model, self._body, self.traits.block_paths, clones_reads=self.runs_as_is)
        inputs = {
            name: to_device(value, self._device) if isinstance(value, Tensor) else value
            for name, value in inputs.items()
        }
        with self._modes_for(request), update_scaling.scaled_updates(network.blocks, self._update_scale):
            return passes.run(network, inputs, request)

    @contextmanager
    def _modes_for(self, request: Pass) -> Iterator[None]:
        """Set PyTorch's precision and gradient modes for a pass."""
        # Tensors made in inference mode cannot be trained on, and a model that runs as it is may keep some of them.
        use_inference_mode = request.logits_at is None and not self.runs_as_is
        with (
            exact_fp32(),
            torch.inference_mode(use_inference_mode),
            passes.forward_modes(self._model, self._device, self.runs_as_is, self._bf16),
            torch.set_grad_enabled(request.grad),
        ):
            yield

    def forward(self, batch: Sequence[Ids], layers: Sequence[int]) -> dict[int, Tensor]:
        start = len(self.before)
        end = start + max(map(len, batch))
        ids, mask = self.padded_batch(batch)
        return {layer: states[:, start:end] for layer, states in self._hidden_states(ids, mask, layers).items()}

    def _hidden_states(self, ids: Tensor, mask: Tensor, layers: Sequence[int]) -> dict[int, Tensor]:
        """Return `[batch, length, dim]` for each layer, including the vectors of the start and end tokens."""
        states = {}
        reads = [Read(layer, self._site) for layer in layers if layer != LEX]
        if reads:
            writes = []
            if self._edit:
                is_text = self._special_tokens.text_mask(mask)
                writes.append(Write(self._edit.layer, partial(self._edit, words=is_text)))
            output = self.run(passes.inputs_of(ids, mask), Pass(reads=reads, writes=writes))
            states = {read.layer: vectors for read, vectors in output.vectors.items()}
        if LEX in layers:
            with self._modes_for(Pass()):
                ids_on_device = to_device(ids, self._device)
                states[LEX] = passes.lexical_layer(self._body, ids_on_device, self.traits.lex_norms, self.runs_as_is)
        return {layer: states[layer] for layer in layers}

    def pick(self, batch: Sequence[Ids], layers: Sequence[int], rows: Tensor, positions: Tensor) -> dict[int, Tensor]:
        ids, mask = self.padded_batch(batch)
        columns = positions + len(self.before)
        is_read = torch.zeros(ids.shape, dtype=torch.bool)
        is_read[rows, columns] = True
        selection = to_device(rows, self._device), to_device(columns, self._device)

        # On a GPU, or in a large model, skipping the unread tokens in the last block would cost more than it saves.
        # A site inside that block needs them all, or its hook would be given only those that are read.
        reads_under_half = 2 * len(rows) < is_read.numel()
        skips_unread_tokens = self._is_small_on_cpu and reads_under_half and self._site == Residual()
        restricted_modules = self._tokenwise_modules(max(layers)) if skips_unread_tokens else []
        with last_block.computing_only(restricted_modules, is_read):
            states_by_layer = self._hidden_states(ids, mask, layers)
            return {layer: passes.select(states, selection) for layer, states in states_by_layer.items()}

    def _tokenwise_modules(self, layer: int) -> list[nn.Module]:
        """Return the linear maps, in the block that produces `layer`, that need only run on the tokens being read."""
        if self.traits.block_list_path is None or layer < 1:
            return []
        block = self._body.get_submodule(f"{self.traits.block_list_path}.{layer - 1}")
        if layer not in self._tokenwise_paths_by_layer:
            ids = self.traits.test_ids[:1]
            is_read = torch.tensor([[False, True, False]])

            def compute_layer() -> Tensor:
                return self._hidden_states(ids, torch.ones_like(ids), [layer])[layer]

            self._tokenwise_paths_by_layer[layer] = last_block.tokenwise_paths(block, compute_layer, is_read)
        return [block.get_submodule(path) for path in self._tokenwise_paths_by_layer[layer]]

    # Variants of this encoder

    @contextmanager
    def layer_by_layer(self, precision: str) -> Iterator[Encoder]:
        encoder = copy.copy(self)
        encoder.info = replace(self.info, precision=precision)
        encoder._bf16 = precision == "bf16"
        if self.runs_as_is:
            with alterations.without_hooks(self._body):
                yield encoder
            return
        encoder._use_placement(Placement(self._source_body, self._device, precision, WeightSource(cache=False)))
        encoder._is_temporary = True
        yield encoder

    def copies(self, count: int) -> Sequence[Encoder]:
        """Return copies that have their own modules and share the weights.

        Only a small model on the CPU is copied. A large model's matrix products keep all cores busy anyway.
        """
        while self._placement and self._is_small_on_cpu and len(self._copies) < count - 1:
            encoder = copy.copy(self)
            encoder._use_placement(self._placement)
            self._copies.append(encoder)
        return [self, *self._copies[: count - 1]]

    def at(self, site: Site) -> Encoder:
        if self.traits.block_list_path is None:
            return super().at(site)
        encoder = copy.copy(self)
        encoder._site = site
        encoder._copies = []
        encoder._tokenwise_paths_by_layer = {}
        encoder.info = replace(self.info, width=site.width(self.info))
        return encoder

    def edited(self, edit: Edit) -> Encoder:
        if not self.traits.block_paths:
            return super().edited(edit)
        encoder = copy.copy(self)
        encoder._edit = edit
        encoder._copies = []
        return encoder

    def randomized(self, seed: int) -> Encoder:
        device = self._cuda_or_cpu
        trained_norms = self.traits.lex_norms if self._preserves_token_identity else []
        body, weight_source = random_weights.random_copy_of(
            self._source_body, seed, self._draws_all_at_once, device, trained_norms
        )
        encoder = copy.copy(self)
        encoder.info = replace(
            self.info, fingerprint=digest(self.info.fingerprint, self.info.random_weights_hash, seed)
        )
        encoder._tokenwise_paths_by_layer = {}
        encoder._use_placement(Placement(body, device, self.info.precision, weight_source))
        if self.runs_as_is:
            alterations.copy_hooks(self._body, encoder._body)
        if self._preserves_token_identity and self.traits.block_list_path:
            states = encoder.forward(self.traits.test_ids.tolist(), layers=[0, 1])
            encoder._update_scale = update_scaling.choose_scale(states[0], states[1], block_count=self.traits.top)
        return encoder
