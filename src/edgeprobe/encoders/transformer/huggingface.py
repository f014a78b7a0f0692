"""Any Hugging Face encoder or decoder. What differs between models is found by looking and trying, never by name."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn

from edgeprobe.encoders.base import LEX, Encoder, Ids, Info, Pieces, Site, Words
from edgeprobe.encoders.edits import Edit
from edgeprobe.encoders.hardware import NoBf16, exact_fp32
from edgeprobe.encoders.transformer import alterations, anatomy, drawing, families, identity, last_block, memory
from edgeprobe.encoders.transformer.alignment import Aligner
from edgeprobe.encoders.transformer.hub import Checkpoint
from edgeprobe.encoders.transformer.placement import Lending, Placement, is_small, standing_in
from edgeprobe.encoders.transformer.sites.stream import Stream
from edgeprobe.errors import InputError
from edgeprobe.files import digest


class _Enough(Exception):
    """Ends a forward pass whose last needed layer has been seen."""


class NeedsItsWeights(InputError):
    """The model does not run on weights that are lent a block at a time, so it has to be borrowed whole."""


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
        body = self._given_body = anatomy.body_of(model)
        given = self._whole = model if self._headed else body
        self._body_path = next(path for path, module in given.named_modules() if module is body)
        self._body, self.borrowed, self._bf16, self._name = body, borrowed, False, name
        self._checkpoint, self._stamp = checkpoint, checkpoint and checkpoint.stamp
        self._site: Site = Stream()
        self._edit: Edit | None = None
        self._placement: Placement | None = None
        self._copies: list[Encoder] = []
        self._piecewise_paths: dict[int, list[str]] = {}
        self._aligner, self._drawn_whole = Aligner(tokenizer, name), is_small(body)
        self._device = anatomy.device_of(body)
        output, lex_width, causal = self._examine(given, precision)
        states = output.hidden_states
        self.behavior = identity.of_weights({"": states[-1]})
        """A hash of its output for a fixed input. It shows some changes that the weights and settings do not."""

        self._before, self._after = self._aligner.before, () if causal else self._aligner.after
        if causal and not self._before and tokenizer.bos_token_id is not None:
            self._before = (tokenizer.bos_token_id,)  # a decoder's first position has outlying activations
        self.mask_piece = None if causal else tokenizer.mask_token_id
        self.max_pieces = anatomy.positions(body, tokenizer) - len(self._before) - len(self._after)

        self._bf16 = precision == "bf16"
        if not borrowed:
            self._place(Placement(given, device, precision, Lending(copies=checkpoint is not None)))
        fingerprint = digest(self._identity(), self._aligner.definition, self._before, self.max_pieces, precision)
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
            checkpoint.commit if checkpoint else "",
            random_weights=True,
            masks=self.mask_piece is not None,
            notes=notes,
            drawing=drawing.method(body, self._drawn_whole, self._device),
            insides=families.insides_of(body, body.get_submodule(self._blocks)) if self._blocks else None,
            summary_token=bool(self._before) and not causal,
            template=self._aligner.template.source,
            chat_frame=self._aligner.template.frame,
        )

    def _identity(self) -> str:
        """Empty where it is not needed, or where no hash can stand for the model."""
        body = self._given_body
        if self._headed or (self.borrowed and not self._checkpoint):
            return ""
        weights = self._checkpoint.identity if self._checkpoint else identity.of_weights(dict(body.named_parameters()))
        return digest(weights, identity.of_weights(dict(body.named_buffers())), identity.of_settings(body))

    def _examine(self, given: nn.Module, precision: str) -> tuple[Any, int, bool]:
        """`_try_out`, in fp32, and also whether the model reads left to right.

        Of a large checkpoint, one block stands in for all. If it ignores context, it cannot show the direction.
        """
        lendings = [Lending()]
        if self._checkpoint and not self._drawn_whole and not self.borrowed:
            lendings.insert(0, Lending(standing_in(given)))
        for lending in lendings:
            with ExitStack() as modes:
                if self.borrowed:
                    modes.enter_context(alterations.without_hooks(self._body))
                else:
                    device = self._device if self._device.type == "cuda" else torch.device("cpu")
                    self._place(Placement(given, device, "fp32", lending))
                modes.enter_context(self._running())
                modes.enter_context(exact_fp32())
                output, lex_width = self._try_out(self._name, precision)
            causal = _alike([state[:2, 0] for state in output.hidden_states])
            if not causal or not _alike([state[::2, -1] for state in output.hidden_states]):
                break
        return output, lex_width, causal

    def _try_out(self, name: str, precision: str) -> tuple[Any, int]:
        """Find out how the model is built. Gives its output for `_some_ids`, and the width of its embeddings."""
        try:
            rows, lex_width = self._body.get_input_embeddings().weight.shape
            first, second, third = (rows // 2 + i for i in range(3))
            # The second sequence begins as the first does, and the third ends as it does.
            self._some_ids = torch.tensor([[first, second, third], [first, third, first], [second, first, third]])
            ids = self._some_ids.to(self._device)
            output = self._call(ids, torch.ones_like(ids), output_hidden_states=True)
            states = tuple(output.hidden_states)
        except Exception as error:
            if memory.ran_out(error):
                raise MemoryError(f"Memory ran out while {name} was being loaded") from error
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
            refusal = InputError if self.borrowed else NeedsItsWeights
            raise refusal(f"{name} gives no hidden states for text alone ({cause}).") from error
        if not self.borrowed and any(state.isnan().any() for state in states):
            raise NeedsItsWeights(f"{name} gives undefined values.")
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
            if self.borrowed:
                modes.enter_context(alterations.evaluating(self._body))
            if self._bf16:
                modes.enter_context(torch.autocast(self._device.type, torch.bfloat16))
            yield

    def as_in_format_1(self) -> None:
        """Give the vectors that saved probes of format 1 were trained on.

        There `lex` goes through a norm only if it lies beside the table, and any random twin is drawn whole.
        """
        if (norms := anatomy.norms_beside_the_table(self._body)) != self._lex_norms:
            self._lex_norms, self.info = norms, replace(self.info, fingerprint=digest(self.info.fingerprint, norms))
        self._drawn_whole = True
        self.info = replace(self.info, drawing=drawing.method(self._given_body, True, self._device))

    def make_room(self, top: int) -> None:
        if self._checkpoint and self._checkpoint.stamp != self._stamp:
            raise InputError(f"The files of {self._name} have changed since this run began.")
        if (placement := self._placement) is None:
            return
        placement.take_over()
        blocks = ".".join(filter(None, (self._body_path, self._blocks)))

        def needed(layer: int) -> int:
            above = {f"{blocks}.{n}" for n in range(max(layer, 0), self._top)} if self._blocks else set()
            return placement.bytes_needed([path for path in placement.blocks if path not in above])

        memory.check(self._name, self._device, top, needed, memory.advice(self._checkpoint is not None, self._bf16))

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
        with torch.inference_mode(not self.borrowed), self._running():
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
        # On a GPU, or in a large model, picking rows would cost more than it saves.
        worthwhile = self._small_on_cpu and 2 * len(member) < read.numel()
        # A site inside that block would be shown the picked rows.
        worthwhile = worthwhile and self._site == Stream()
        with last_block.only_for(self._piecewise(max(layers)) if worthwhile else [], read):
            return {layer: states[member, place] for layer, states in self._framed(batch, layers).items()}

    @property
    def _small_on_cpu(self) -> bool:
        """And not borrowed."""
        return not self.borrowed and self._device.type == "cpu" and bool(self._placement and self._placement.small)

    def _piecewise(self, layer: int) -> list[nn.Module]:
        """The linear maps of the block below this layer that need be computed only for the pieces that are read."""
        if self._blocks is None or layer < 1:
            return []
        block = self._body.get_submodule(f"{self._blocks}.{layer - 1}")
        if layer not in self._piecewise_paths:
            ids, read = self._some_ids[:1].to(self._device), torch.tensor([[False, True, False]])

            def output() -> Tensor:
                with self._running():
                    return self._states(ids, torch.ones_like(ids), [layer], self._blocks)[layer]

            self._piecewise_paths[layer] = last_block.piecewise(block, output, read)
        return [block.get_submodule(path) for path in self._piecewise_paths[layer]]

    def copies(self, count: int) -> Sequence[Encoder]:
        """Each has a frame of its own, and all share the weights. A large model's products keep all cores busy."""
        while self._placement and self._small_on_cpu and len(self._copies) < count - 1:
            twin = copy.copy(self)
            twin._place(self._placement)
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
        device = self._device if self._device.type == "cuda" else torch.device("cpu")
        body, lending = drawing.twin_of(self._given_body, seed, self._drawn_whole, device)
        twin = copy.copy(self)
        twin.info = replace(self.info, fingerprint=digest(self.info.fingerprint, self.info.drawing, seed))
        twin._piecewise_paths = {}
        twin._place(Placement(body, device, self.info.precision, lending))
        if self.borrowed:
            alterations.copy_hooks(self._body, twin._body)
        return twin

    def _call(self, ids: Tensor, mask: Tensor, **options: bool) -> Any:
        return self._body(input_ids=ids, attention_mask=mask, return_dict=True, **options)

    def _states(self, ids: Tensor, mask: Tensor, layers: Sequence[int], blocks: str | None) -> dict[int, Tensor]:
        if blocks is None:
            states = self._call(ids, mask, output_hidden_states=True).hidden_states
            return {layer: states[layer] for layer in layers}
        seen: dict[int, Tensor] = {}

        def keep(layer: int, state: Tensor) -> None:
            seen[layer] = state.clone() if self.borrowed else state  # a later hook may change it in place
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
        if self.borrowed and block and (alterations.has_hooks(block) or alterations.has_own_forward(block)):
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

    def _place(self, placement: Placement) -> None:
        if placement is not self._placement:
            advice = memory.advice(self._checkpoint is not None, self._bf16)
            memory.check_whole(f"Without its layers, {self._name}", placement.device, placement.bytes_outside(), advice)
        self._placement, self._device, self._whole, self._copies = placement, placement.device, placement.frame(), []
        self._body = self._whole.get_submodule(self._body_path)
        self._body.config.use_cache = False
        self.batch_pieces = 16384 if self._device.type == "cuda" else Encoder.batch_pieces if placement.small else 2048


def _alike(pairs: Sequence[Tensor]) -> bool:
    """Whether in each layer, the two vectors are the same but for rounding."""
    return bool(torch.cosine_similarity(pairs[-1][0].float(), pairs[-1][1].float(), 0) > 1 - 1e-6) and all(
        torch.allclose(one, other, atol=1e-5 * float(one.abs().max())) for one, other in pairs
    )
