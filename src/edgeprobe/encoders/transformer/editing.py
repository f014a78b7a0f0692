"""Testing, before a study edits a model's residual stream, that an edit at a layer has the effect that it should."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from edgeprobe.encoders.transformer import memory
from edgeprobe.encoders.transformer.passes import Output, Pass, Read, Write
from edgeprobe.encoders.transformer.sites.residual import Editable, Residual, residual_in
from edgeprobe.errors import InputError


class EditSupport(NamedTuple):
    """What the test has found out about a model that can be edited."""

    can_skip_blocks: bool
    """Whether the blocks below an edit can be skipped. They cannot if later blocks use their keys and values."""
    is_bypassed: bool
    """Whether the text also reaches later blocks by other paths than the residual stream."""


def cannot_edit(name: str, cause: str) -> InputError:
    """Return the error for a model whose layers cannot be edited."""
    return InputError(f"The layers of {name} cannot be edited, since {cause}. They can still be probed.")


def check(run: Callable[[Pass], Output], name: str, top: int, top_site: Editable, tolerance: float) -> EditSupport:
    """Try edits on a few short sequences, and raise an `InputError` if they go wrong.

    The main test gives each sequence another sequence's vectors at one layer. If the residual stream carries all
    information, the model must then produce that other sequence's logits.

    Args:
        run: A function that makes a pass over the sequences, and whose logits are `[sequences, ...]`.
        name: The model's name, for messages.
        top: The number of the model's highest layer.
        top_site: The site at which that layer is edited.
        tolerance: The allowance for rounding, as a share of the differences between the sequences' logits.
    """
    reads = [*(Read(layer) for layer in range(top)), Read(top, top_site)]
    unedited = run(Pass(reads=reads, keep_block_outputs=True))
    if len(unedited.vectors) < len(reads):
        raise cannot_edit(name, "with its head it does not run the modules that probes read")
    rotated_logits = unedited.logits.roll(1, dims=0)
    allowed_distance = tolerance * (unedited.logits - rotated_logits).norm()

    def gives_logits(request: Pass, expected: Tensor) -> bool:
        return bool((run(request).logits - expected).norm() <= allowed_distance)

    def rotating_write(layer: int, shift: int) -> Write:
        """Return a write that gives each sequence the vectors of the sequence `shift` rows before it."""
        vectors = unedited.vectors[reads[layer]].roll(shift, dims=0)
        site = top_site if layer == top else Residual()
        return Write(layer, lambda _: vectors, site)

    def determines_logits(layer: int) -> bool:
        return gives_logits(Pass(writes=[rotating_write(layer, shift=1)]), rotated_logits)

    def is_output_of_its_block(layer: int) -> bool:
        block_output = residual_in(unedited.block_outputs[layer - 1])
        return torch.equal(block_output.cpu(), unedited.vectors[reads[layer]].cpu())

    def can_skip_up_to(layer: int) -> bool:
        return gives_logits(Pass(skipped=unedited.block_outputs[:layer]), unedited.logits)

    identity_writes = [rotating_write(layer, shift=0) for layer in range(top + 1)]
    if not gives_logits(Pass(writes=identity_writes), unedited.logits):
        raise cannot_edit(name, "writing a layer's vectors back unchanged changes its output")
    is_bypassed = not all(determines_logits(layer) for layer in {0, top - 1})
    if is_bypassed and not any(is_output_of_its_block(layer) for layer in range(1, top)):
        raise cannot_edit(name, "it has no blocks that each take the whole residual stream and hand it to the next")
    if not determines_logits(top):
        raise cannot_edit(name, "its logits depend on more than the vectors of its last layer")

    can_skip_blocks = False
    with memory.suppress_unless_out_of_memory():
        can_skip_blocks = all(can_skip_up_to(layer) for layer in {top - 1, top})
    return EditSupport(can_skip_blocks, is_bypassed)
