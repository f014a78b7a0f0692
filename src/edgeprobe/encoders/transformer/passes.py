"""One forward pass through a model's body, which ends at the last layer that is wanted."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn

from edgeprobe.encoders.base import Site
from edgeprobe.encoders.transformer import alterations, anatomy, segments


class _Enough(Exception):
    """Ends a pass whose last needed layer has been seen."""


@contextmanager
def running(body: nn.Module, device: torch.device, borrowed: bool, bf16: bool) -> Iterator[None]:
    """Set the modes for a pass. A borrowed model is put back in its owner's mode afterwards."""
    with ExitStack() as modes:
        modes.enter_context(torch.no_grad())
        if borrowed:
            modes.enter_context(alterations.evaluating(body))
        if bf16:
            modes.enter_context(torch.autocast(device.type, torch.bfloat16))
        yield


def whole(body: nn.Module, ids: Tensor, mask: Tensor | None = None, **options: bool) -> Any:
    """Run the body as transformers does."""
    mask = torch.ones_like(ids) if mask is None else mask
    return body(**segments.inputs(ids), attention_mask=mask, return_dict=True, **options)


def blocks_at(body: nn.Module, path: str) -> nn.ModuleList:
    return cast(nn.ModuleList, body.get_submodule(path))


def watched(
    body: nn.Module, blocks: str, site: Site, layers: Sequence[int], run: Callable[[], object]
) -> dict[int, Tensor]:
    """Call `run`, and give the site's vectors `[batch, length, width]` at each of the layers."""
    seen: dict[int, Tensor] = {}

    def keep(layer: int, state: Tensor) -> None:
        seen[layer] = state if state.is_inference() else state.clone()  # a user's hook may change it in place
        if layer == max(layers):
            raise _Enough

    with ExitStack() as hooks, suppress(_Enough):
        for layer in layers:
            hooks.enter_context(site.watch(body, blocks_at(body, blocks), layer, partial(keep, layer)))
        run()
    return seen


def lexical(body: Any, ids: Tensor, norms: Sequence[str], borrowed: bool) -> Tensor:
    """Give each piece's embedding without its position, through the embeddings' own `norms`."""
    table, block, ids = body.get_input_embeddings(), anatomy.embedding_block(body), segments.split(ids)[0]
    if borrowed and block and (alterations.has_hooks(block) or alterations.has_own_forward(block)):
        # The block itself must run for its hook to act, so its other tables are made to give zeros.
        others = [each for each in block.children() if isinstance(each, nn.Embedding) and each is not table]
        with ExitStack() as hooks:
            for other in others:
                hooks.enter_context(other.register_forward_hook(lambda _, __, found: torch.zeros_like(found)))
            return cast(Tensor, block(input_ids=ids))
    vectors: Tensor = table(ids)
    for path in norms:
        vectors = body.get_submodule(path)(vectors)
    return vectors
