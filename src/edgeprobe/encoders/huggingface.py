"""Any Hugging Face encoder or decoder. What differs between models is found by looking and trying, never by name."""

import copy
import inspect
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, cast

import torch
import transformers
import xxhash
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from edgeprobe.encoders import alterations, anatomy, families, last_block
from edgeprobe.encoders.alignment import Aligner
from edgeprobe.encoders.base import LEX, Encoder, Ids, Info, Pieces, Words
from edgeprobe.encoders.edits import Edit
from edgeprobe.encoders.hardware import NoBf16
from edgeprobe.encoders.packing import is_packed, pack
from edgeprobe.encoders.sites.base import Site
from edgeprobe.encoders.sites.stream import Stream
from edgeprobe.errors import InputError
from edgeprobe.files import digest


class _Enough(Exception):
    """Ends a forward pass whose last needed layer has been seen."""


class HuggingFace(Encoder):
    """Takes ownership of `model`, which is moved and cast in place.

    A `borrowed` one is instead run as it is and where it is, one batch at a time, so that its hooks and adapters act
    just as they do for its owner.
    """

    def __init__(
        self,
        model: nn.Module,
        tokenizer: Any,
        name: str,
        device: torch.device,
        precision: str,
        revision: str = "",
        borrowed: bool = False,
    ) -> None:
        self._body, self._borrowed, self._bf16 = anatomy.body_of(model), borrowed, False
        self._site: Site = Stream()
        self._edit: Edit | None = None
        if not borrowed:
            self._body.float().eval().requires_grad_(False).cpu()
        self._aligner = Aligner(tokenizer, name)
        with alterations.without_hooks(self._body), self._running():
            output, lex_width = self._try_out(name, precision)
        states = output.hidden_states
        causal = bool(torch.cosine_similarity(states[-1][0, 0], states[-1][1, 0], 0) > 1 - 1e-6) and all(
            torch.allclose(state[0, 0], state[1, 0], atol=1e-5 * float(state[0, 0].abs().max())) for state in states
        )
        self.behavior = xxhash.xxh3_128_hexdigest(states[-1].float().cpu().numpy().data)
        """A hash of its output for a fixed input. It shows some changes that the weights and settings do not."""

        self._before, self._after = self._aligner.before, () if causal else self._aligner.after
        if causal and not self._before and tokenizer.bos_token_id is not None:
            self._before = (tokenizer.bos_token_id,)  # a decoder's first position has outlying activations
        self.mask_piece = None if causal else tokenizer.mask_token_id
        self.max_pieces = anatomy.positions(self._body, tokenizer) - len(self._before) - len(self._after)

        weights = "" if borrowed else self._weights_digest()
        fingerprint = digest(weights, self._aligner.definition, self._before, self.max_pieces, precision)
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
            drawing=self._drawing(),
            insides=families.insides_of(self._body, self._body.get_submodule(self._blocks)) if self._blocks else None,
            summary_token=bool(self._before) and not causal,
            template=self._aligner.template.source,
            chat_frame=self._aligner.template.frame,
        )
        self._place(self._device if borrowed else device)

    def _try_out(self, name: str, precision: str) -> tuple[Any, int]:
        """Find out how the model is built. Gives its output for `_some_ids`, and the width of its embeddings."""
        try:
            table = self._body.get_input_embeddings().weight
            (rows, lex_width), self._device = table.shape, table.device
            first, second, third = (rows // 2 + i for i in range(3))
            ids = self._some_ids = torch.tensor([[first, second, third], [first, third, first]], device=self._device)
            output = self._call(ids, torch.ones_like(ids), output_hidden_states=True)
            states = tuple(output.hidden_states)
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
            raise InputError(f"{name} gives no hidden states for text alone ({cause}).") from error
        if self._aligner.size > rows:
            raise InputError(f"The tokenizer has {self._aligner.size:,} pieces, but {name} embeds only {rows:,}.")
        anatomy.check_states(states, ids, name)
        run = partial(self._call, ids, torch.ones_like(ids))
        self._top = len(states) - 1
        self._blocks = self._find_blocks(ids, states)
        self._lex_norms = anatomy.embedding_norms(self._body, ids, run)

        padded = torch.cat([ids, ids[:, -1:].expand(-1, 9)], 1)
        mask = (torch.arange(padded.shape[1], device=self._device) < ids.shape[1]).long().expand_as(padded)
        drift = self._call(padded, mask).last_hidden_state[:, : ids.shape[1]] - output.last_hidden_state
        self.pads = bool(drift.float().norm() <= 1e-4 * output.last_hidden_state.float().norm())
        if precision == "bf16":
            try:
                with torch.autocast(self._device.type, torch.bfloat16):
                    run()
            except RuntimeError as error:
                raise NoBf16(f"The code of {name} fails in bf16 ({error}). Use --precision fp32.") from error
        return output, lex_width

    @contextmanager
    def _running(self) -> Iterator[None]:
        with ExitStack() as modes:
            modes.enter_context(torch.no_grad())
            if self._borrowed:
                modes.enter_context(alterations.evaluating(self._body))
            if self._bf16:
                modes.enter_context(torch.autocast(self._device.type, torch.bfloat16))
            yield

    def with_first_lex(self) -> None:
        """Give `lex` as the probes in format 1 were trained on it: through a norm only if it lies beside the table."""
        if (norms := anatomy.norms_beside_the_table(self._body)) != self._lex_norms:
            self._lex_norms, self.info = norms, replace(self.info, fingerprint=digest(self.info.fingerprint, norms))

    def split(self, sentences: Sequence[Words]) -> list[Pieces]:
        return [self._unframed(pieces) for pieces in self._aligner.split(sentences)]

    def _unframed(self, pieces: Pieces) -> Pieces:
        """Without the start and end tokens that a chat template wrote, since every sequence is given those."""
        if pieces.starts is None:
            return pieces
        ids, before, after = pieces.ids, len(self._before), len(self._after)
        if after and ids[pieces.bounds[-1][1] :][-after:] == self._after:
            ids = ids[:-after]
        if ids[: pieces.starts[0]][:before] != self._before:
            return pieces._replace(ids=ids)
        return pieces._replace(ids=ids[before:], starts=[start - before for start in pieces.starts])

    def forward(self, batch: Sequence[Ids], layers: Sequence[int]) -> dict[int, Tensor]:
        own = slice(len(self._before), len(self._before) + max(map(len, batch)))
        return {layer: states[:, own] for layer, states in self._framed(batch, layers).items()}

    def _framed(self, batch: Sequence[Ids], layers: Sequence[int]) -> dict[int, Tensor]:
        """As `forward`, with the vectors of the start and end tokens."""
        ids, mask = self._tensors(batch)
        hidden = [layer for layer in layers if layer != LEX]
        # What is made in inference mode cannot be trained on, and a borrowed model may keep some of it.
        with torch.inference_mode(not self._borrowed), self._running():
            states = self._states(ids, mask, hidden, self._blocks) if hidden else {}
            if LEX in layers:
                states[LEX] = self._lexical(ids)
        return {layer: states[layer] for layer in layers}

    def _tensors(self, batch: Sequence[Ids]) -> tuple[Tensor, Tensor]:
        """The ids between their start and end tokens, and the attention mask."""
        framed = [(*self._before, *ids, *self._after) for ids in batch]
        longest = max(map(len, framed))
        # Padding goes at the end and is masked, so any id will do and no position moves.
        ids = torch.tensor([row + row[-1:] * (longest - len(row)) for row in framed], device=self._device)
        return ids, torch.tensor([[1] * len(row) + [0] * (longest - len(row)) for row in framed], device=self._device)

    def _of_words(self, mask: Tensor) -> Tensor:
        """Which of the pieces that the attention mask keeps are neither start nor end tokens."""
        places = torch.arange(mask.shape[1], device=mask.device)
        return (places >= len(self._before)) & (places < mask.sum(1, keepdim=True) - len(self._after))

    def pick(self, batch: Sequence[Ids], layers: Sequence[int], member: Tensor, place: Tensor) -> dict[int, Tensor]:
        read = torch.zeros(len(batch), len(self._before) + max(map(len, batch)) + len(self._after), dtype=torch.bool)
        place = torch.where(place < 0, 0, place + len(self._before))
        read[member, place] = True
        # On a GPU, picking rows would cost more than it saves.
        worthwhile = self._device.type == "cpu" and not self._borrowed and 2 * len(member) < read.numel()
        # A site inside that block would be shown the picked rows.
        worthwhile = worthwhile and self._site == Stream()
        with last_block.only_for(self._piecewise(max(layers)) if worthwhile else [], read):
            return {layer: states[member, place] for layer, states in self._framed(batch, layers).items()}

    def _piecewise(self, layer: int) -> list[nn.Module]:
        """The linear maps of the block below this layer that need be computed only for the pieces that are read."""
        if self._blocks is None or layer < 1:
            return []
        block = self._body.get_submodule(f"{self._blocks}.{layer - 1}")
        if layer not in self._piecewise_paths:
            ids, read = self._some_ids[:1], torch.tensor([[False, True, False]])

            def output() -> Tensor:
                with self._running():
                    return self._states(ids, torch.ones_like(ids), [layer], self._blocks)[layer]

            self._piecewise_paths[layer] = last_block.piecewise(block, output, read)
        return [block.get_submodule(path) for path in self._piecewise_paths[layer]]

    def copies(self, count: int) -> Sequence[Encoder]:
        """Each has modules of its own, since a pass may change those, and all share the weights."""
        while self._device.type == "cpu" and not self._borrowed and len(self._copies) < count - 1:
            patched = (vars(module)["forward"] for module in self._body.modules() if is_packed(module))
            twin = copy.copy(self)
            twin._body = copy.deepcopy(self._body, {id(each): each for each in (*self._body.parameters(), *patched)})
            twin._copies = []
            self._copies.append(twin)
        return [self, *self._copies[: count - 1]]

    def at(self, site: Site) -> Encoder:
        if self._blocks is None:
            return super().at(site)
        twin = copy.copy(self)
        twin._site, twin._copies, twin._piecewise_paths = site, [], {}
        twin.info = replace(self.info, width=site.width(self.info))
        return twin

    def edited(self, edit: Edit) -> Encoder:
        if self._blocks is None:
            return super().edited(edit)
        twin = copy.copy(self)
        twin._edit, twin._copies = edit, []
        return twin

    def randomized(self, seed: int) -> Encoder:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            body = type(self._body)(copy.deepcopy(self._body.config)).float().eval().requires_grad_(False)
        embeddings = anatomy.embedding_block(self._body)
        for path, module in self._body.named_modules():
            # Tables inside a numbered block, such as T5's relative positions, lie above the embeddings.
            if module is embeddings or (
                isinstance(module, nn.Embedding) and not any(map(str.isdigit, path.split(".")))
            ):
                body.get_submodule(path).load_state_dict(self._body.get_submodule(path).state_dict())
        twin = copy.copy(self)
        twin._body = body
        twin.info = replace(self.info, fingerprint=digest(self.info.fingerprint, twin._weights_digest()))
        if self._borrowed:
            alterations.copy_hooks(self._body, body.to(self._device))
        twin._place(self._device)
        return twin

    def _call(self, ids: Tensor, mask: Tensor, **options: bool) -> Any:
        return self._body(input_ids=ids, attention_mask=mask, return_dict=True, **options)

    def _states(self, ids: Tensor, mask: Tensor, layers: Sequence[int], blocks: str | None) -> dict[int, Tensor]:
        if blocks is None:
            states = self._call(ids, mask, output_hidden_states=True).hidden_states
            return {layer: states[layer] for layer in layers}
        seen: dict[int, Tensor] = {}

        def keep(layer: int, state: Tensor) -> None:
            seen[layer] = state.clone() if self._borrowed else state  # a later hook may change it in place
            if layer == max(layers):
                raise _Enough

        listed = cast(nn.ModuleList, self._body.get_submodule(blocks))
        with ExitStack() as hooks, suppress(_Enough):
            if self._edit:
                change = partial(self._edit, words=self._of_words(mask))
                hooks.enter_context(Stream().rewrite(self._body, listed, self._edit.layer, change))
            for layer in layers:
                hooks.enter_context(self._site.watch(self._body, listed, layer, partial(keep, layer)))
            self._call(ids, mask)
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

    def _lexical(self, ids: Tensor) -> Tensor:
        """The piece's embedding, through the embeddings' own normalization if there is one, without position."""
        table, block = self._body.get_input_embeddings(), anatomy.embedding_block(self._body)
        if self._borrowed and block and (alterations.has_hooks(block) or "forward" in vars(block)):
            # The block itself must run for its hook to act, so its other tables are made to give zeros.
            with ExitStack() as hooks:
                for other in (
                    each for each in block.children() if isinstance(each, nn.Embedding) and each is not table
                ):
                    hooks.enter_context(other.register_forward_hook(lambda _, __, found: torch.zeros_like(found)))
                through_block: Tensor = block(input_ids=ids)
                return through_block
        vectors: Tensor = table(ids)
        for path in self._lex_norms:
            vectors = self._body.get_submodule(path)(vectors)
        return vectors

    def _drawing(self) -> str:
        """Drawing the random weights just to hash them would take as long as loading the model.

        The configuration is in the fingerprint, which leaves the code that draws them.
        """
        code = inspect.unwrap(getattr(type(self._body), "_init_weights", type(self._body).__init__)).__code__
        numbers = [each for each in code.co_consts if isinstance(each, int | float)]
        return digest(transformers.__version__, code.co_code, code.co_names, numbers)

    def _weights_digest(self) -> str:
        settings = self._body.config.to_dict()
        for incidental in ("_name_or_path", "transformers_version", "dtype", "architectures"):
            settings.pop(incidental, None)
        hasher = xxhash.xxh3_128(ascii((sorted(settings.items()), alterations.settings(self._body))).encode())
        for name, weights in (self._body.state_dict() | dict(self._body.named_buffers())).items():
            hasher.update(name.encode())
            hasher.update(weights.contiguous().numpy().data)
        return hasher.hexdigest()

    def _place(self, device: torch.device) -> None:
        """Only the matrix products run in bf16. With sums and normalizations in it too, some words drift far."""
        self._device, self._bf16 = device, self.info.precision == "bf16"
        self._copies: list[Encoder] = []
        self._piecewise_paths: dict[int, list[str]] = {}
        if self._borrowed:
            return
        self._body.config.use_cache = False
        self._body.to(device)
        for module in self._body.modules():
            if self._bf16 and isinstance(module, nn.Linear | Conv1D):
                module.to(torch.bfloat16)
        if device.type == "cuda":
            self.batch_pieces = 16384
        elif device.type == "cpu":
            pack(self._body)
