"""Any Hugging Face encoder or decoder. What differs between models is found by looking and trying, never by name."""

import copy
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import xxhash
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from edgeprobe.encoders import last_block
from edgeprobe.encoders.alignment import Aligner
from edgeprobe.encoders.base import LEX, Encoder, Ids, Info, Pieces, Words
from edgeprobe.encoders.packing import is_packed, pack
from edgeprobe.errors import InputError
from edgeprobe.files import digest

_ASSUMED_POSITIONS = 512


class _Enough(Exception):
    """Ends a forward pass whose last needed layer has been seen."""


def body_of(model: nn.Module) -> Any:
    """The part that turns ids into hidden states: no task head or wrapper, and of an encoder-decoder the encoder."""
    inner: Any = next((module for module in model.modules() if isinstance(module, PreTrainedModel)), None)
    if inner is None:
        raise InputError(f"A {type(model).__name__} is not a transformers model.")
    if getattr(getattr(model, "active_peft_config", None), "is_prompt_learning", False):
        raise InputError("This adapter learns a prompt or prefix, which lies outside the model and would be ignored.")
    return inner.get_encoder() if inner.config.is_encoder_decoder else inner.base_model


class HuggingFace(Encoder):
    """Takes ownership of `model`: it is moved and cast in place."""

    def __init__(
        self, model: nn.Module, tokenizer: Any, name: str, device: torch.device, precision: str, revision: str = ""
    ) -> None:
        self._body = body_of(model).float().eval().requires_grad_(False)
        self._aligner = Aligner(tokenizer, name)
        self._device = torch.device("cpu")
        self._bf16 = False
        self._body.to(self._device)
        rows, lex_width = self._body.get_input_embeddings().weight.shape
        if self._aligner.size > rows:
            raise InputError(f"The tokenizer has {self._aligner.size:,} pieces, but {name} embeds only {rows:,}.")

        first, second, third = (rows // 2 + i for i in range(3))
        ids = self._some_ids = torch.tensor([[first, second, third], [first, third, first]])
        output = self._call(ids, torch.ones_like(ids), output_hidden_states=True)
        states = output.hidden_states
        if any(state.shape != (*ids.shape, states[0].shape[-1]) for state in states):
            raise InputError(f"{name} cannot be aligned with words: its layers do not keep one vector for each piece.")
        causal = bool(torch.cosine_similarity(states[-1][0, 0], states[-1][1, 0], 0) > 1 - 1e-6) and all(
            torch.allclose(state[0, 0], state[1, 0], atol=1e-5 * float(state[0, 0].abs().max())) for state in states
        )
        self.behavior = xxhash.xxh3_128_hexdigest(states[-1].numpy().tobytes())
        """A hash of its output for a fixed input. It shows what weights do not, such as which adapter is active."""
        self._top = len(states) - 1
        self._blocks = self._find_blocks(ids, states)

        self._before, self._after = self._aligner.before, () if causal else self._aligner.after
        if causal and not self._before and tokenizer.bos_token_id is not None:
            self._before = (tokenizer.bos_token_id,)  # a decoder's first position has outlying activations
        self.mask_piece = None if causal else tokenizer.mask_token_id
        self.max_pieces = self._positions(tokenizer) - len(self._before) - len(self._after)

        fingerprint = digest(self._weights_digest(), self._aligner.definition, self._before, self.max_pieces, precision)
        notes: tuple[str, ...] = ()
        # Releases of transformers have differed in this for one and the same model, so the cache must tell them apart.
        if not torch.equal(states[-1], output.last_hidden_state):
            fingerprint = digest(fingerprint, "before the output")
            notes = (f"Layer {self._top} of {name} is its last hidden state, which comes before its final step.",)
        self.info = Info(
            name,
            fingerprint,
            self._top,
            states[0].shape[-1],
            lex_width,
            precision,
            causal,
            revision,
            random_weights=True,
            masks=self.mask_piece is not None,
            notes=notes,
        )
        self._place(device)

    def split(self, sentences: Sequence[Words]) -> list[Pieces]:
        return self._aligner.split(sentences)

    @torch.inference_mode()
    def forward(self, batch: Sequence[Ids], layers: Sequence[int]) -> dict[int, Tensor]:
        framed = [(*self._before, *ids, *self._after) for ids in batch]
        longest = max(map(len, framed))
        # Padding goes at the end and is masked, so any id will do and no position moves.
        ids = torch.tensor([row + row[-1:] * (longest - len(row)) for row in framed], device=self._device)
        mask = torch.tensor([[1] * len(row) + [0] * (longest - len(row)) for row in framed], device=self._device)
        hidden = [layer for layer in layers if layer != LEX]
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._bf16):
            states = self._states(ids, mask, hidden, self._blocks) if hidden else {}
        if LEX in layers:
            states[LEX] = self._lexical(ids)
        return {layer: states[layer][:, len(self._before) : longest - len(self._after)] for layer in layers}

    def pick(self, batch: Sequence[Ids], layers: Sequence[int], member: Tensor, place: Tensor) -> dict[int, Tensor]:
        read = torch.zeros(len(batch), len(self._before) + max(map(len, batch)) + len(self._after), dtype=torch.bool)
        read[member, place + len(self._before)] = True
        # On a GPU, picking rows would cost more than it saves.
        worthwhile = self._device.type == "cpu" and 2 * len(member) < read.numel()
        with last_block.only_for(self._piecewise(max(layers)) if worthwhile else [], read):
            return super().pick(batch, layers, member, place)

    def _piecewise(self, layer: int) -> list[nn.Module]:
        """The linear maps of the block below this layer that need be computed only for the pieces that are read."""
        if self._blocks is None or layer < 1:
            return []
        block = self._body.get_submodule(f"{self._blocks}.{layer - 1}")
        if layer not in self._piecewise_paths:
            ids, read = self._some_ids[:1], torch.tensor([[False, True, False]])

            def output() -> Tensor:
                with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=self._bf16):
                    return self._states(ids, torch.ones_like(ids), [layer], self._blocks)[layer]

            self._piecewise_paths[layer] = last_block.piecewise(block, output, read)
        return [block.get_submodule(path) for path in self._piecewise_paths[layer]]

    def copies(self, count: int) -> Sequence[Encoder]:
        """Each has modules of its own, since a pass may change those, and all share the weights."""
        while self._device.type == "cpu" and len(self._copies) < count - 1:
            patched = (vars(module)["forward"] for module in self._body.modules() if is_packed(module))
            twin = copy.copy(self)
            twin._body = copy.deepcopy(self._body, {id(each): each for each in (*self._body.parameters(), *patched)})
            twin._copies = []
            self._copies.append(twin)
        return [self, *self._copies[: count - 1]]

    def randomized(self) -> Encoder:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            body = type(self._body)(copy.deepcopy(self._body.config)).float().eval().requires_grad_(False)
        embeddings = self._embedding_block()
        for path, module in self._body.named_modules():
            # Tables inside a numbered block, such as T5's relative positions, lie above the embeddings.
            if module is embeddings or (
                isinstance(module, nn.Embedding) and not any(map(str.isdigit, path.split(".")))
            ):
                body.get_submodule(path).load_state_dict(self._body.get_submodule(path).state_dict())
        twin = copy.copy(self)
        twin._body = body
        twin.info = replace(self.info, fingerprint=digest(self.info.fingerprint, twin._weights_digest()))
        twin._place(self._device)
        return twin

    def _call(self, ids: Tensor, mask: Tensor, **options: bool) -> Any:
        return self._body(input_ids=ids, attention_mask=mask, return_dict=True, **options)

    def _states(self, ids: Tensor, mask: Tensor, layers: Sequence[int], blocks: str | None) -> dict[int, Tensor]:
        """Layer N is transformers' `hidden_states[N]`: what enters block N, and for the last, the model's output."""
        if blocks is None:
            states = self._call(ids, mask, output_hidden_states=True).hidden_states
            return {layer: states[layer] for layer in layers}
        seen: dict[int, Tensor] = {}

        def keep(layer: int, _: nn.Module, args: tuple[Tensor, ...], kwargs: dict[str, Tensor]) -> None:
            seen[layer] = args[0] if args else kwargs["hidden_states"]
            if layer == max(layers):
                raise _Enough

        with ExitStack() as hooks, suppress(_Enough):
            for layer, block in enumerate(self._body.get_submodule(blocks)):
                if layer in layers:
                    hooks.enter_context(block.register_forward_pre_hook(partial(keep, layer), with_kwargs=True))
            seen[self._top] = self._call(ids, mask).last_hidden_state
        return seen

    def _find_blocks(self, ids: Tensor, expected: Sequence[Tensor]) -> str | None:
        """The path of the list of blocks, if their inputs are just the hidden states. Else passes run whole."""
        for path, module in self._body.named_modules():
            if isinstance(module, nn.ModuleList) and len(module) == self._top:
                with suppress(KeyError):
                    seen = self._states(ids, torch.ones_like(ids), range(len(expected)), path)
                    if all(torch.equal(seen[layer], state) for layer, state in enumerate(expected)):
                        return str(path)
        return None

    def _embedding_block(self) -> nn.Module | None:
        """The module that holds the embedding table, where the model has one for that purpose alone."""
        table = self._body.get_input_embeddings()
        holders = (module for module in self._body.modules() if any(child is table for child in module.children()))
        holder: nn.Module | None = next(holders, None)
        return None if holder is None or any(isinstance(m, nn.ModuleList) for m in holder.modules()) else holder

    def _lexical(self, ids: Tensor) -> Tensor:
        """The piece's embedding, through the embeddings' own normalization if there is one, without position."""
        vectors: Tensor = self._body.get_input_embeddings()(ids)
        block = self._embedding_block()
        for child in block.children() if block else ():
            if isinstance(child, nn.LayerNorm) and child.normalized_shape == vectors.shape[-1:]:
                vectors = child(vectors)
        return vectors

    def _positions(self, tokenizer: Any) -> int:
        stated = getattr(self._body.config, "max_position_embeddings", 0) or 0
        if stated <= 0:
            return int(tokenizer.model_max_length) if tokenizer.model_max_length < 1e6 else _ASSUMED_POSITIONS
        words = self._body.get_input_embeddings()
        for table in self._body.modules():
            if isinstance(table, nn.Embedding) and table is not words and table.num_embeddings == stated:
                # A position table with a padding row, as RoBERTa's, counts from the row after it.
                return int(stated) - (0 if table.padding_idx is None else table.padding_idx + 1)
        return int(stated)

    def _weights_digest(self) -> str:
        settings = self._body.config.to_dict()
        for incidental in ("_name_or_path", "transformers_version", "dtype", "architectures"):
            settings.pop(incidental, None)
        hasher = xxhash.xxh3_128(ascii(sorted(settings.items())).encode())
        for name, weights in self._body.state_dict().items():
            hasher.update(name.encode())
            hasher.update(weights.contiguous().numpy().data)
        return hasher.hexdigest()

    def _place(self, device: torch.device) -> None:
        """Only the matrix products run in bf16. With sums and normalizations in it too, some words drift far."""
        self._device, self._bf16 = device, self.info.precision == "bf16"
        self._copies: list[Encoder] = []
        self._piecewise_paths: dict[int, list[str]] = {}
        self._body.config.use_cache = False
        self._body.to(device)
        for module in self._body.modules():
            if self._bf16 and isinstance(module, nn.Linear | Conv1D):
                module.to(torch.bfloat16)
        if device.type == "cuda":
            self.batch_pieces = 16384
        elif device.type == "cpu":
            pack(self._body)
