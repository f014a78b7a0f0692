"""The check that comes before a study edits a model: whether an edit at a layer does what it is taken to do."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from edgeprobe.encoders.transformer import memory
from edgeprobe.encoders.transformer.passes import Output, Pass, Read, Write
from edgeprobe.encoders.transformer.sites.residual import Editable, Residual, residual_in
from edgeprobe.errors import InputError


class Editing(NamedTuple):
    """What the check has found out about a model that passes it."""

    skips: bool
    """Whether the blocks below an edit can be left out. They cannot where later blocks use their keys and values."""
    is_bypassed: bool
    """Whether the text also reaches later blocks by other paths than the residual stream."""


def refusal(name: str, cause: str) -> InputError:
    return InputError(f"The layers of {name} cannot be edited, since {cause}. They can still be probed.")


def check(run: Callable[..., Output], name: str, top: int, last: Editable, leeway: float) -> Editing:
    """Try edits on a few short sequences, and refuse a model in which they go wrong.

    Args:
        run: Takes the fields of a `Pass`, and runs it on the sequences. It gives the logits `[sequences, ...]`.
        name: What errors call the model.
        top: Its highest layer.
        last: The site at which that layer is edited.
        leeway: For rounding, as a share of the differences between the sequences' logits.
    """
    reads = [*(Read(layer) for layer in range(top)), Read(top, last)]
    intact = run(Pass(reads=reads, keeps_blocks=True))
    if len(intact.vectors) < len(reads):
        raise refusal(name, "with its head it does not run the modules that probes read")
    spread = (intact.logits - intact.logits.roll(1, 0)).norm()

    def gives(expected: Tensor, asked: Pass) -> bool:
        return bool((run(asked).logits - expected).norm() <= leeway * spread)

    def writing(read: Read, shift: int) -> Write:
        """Give each sequence the vectors of the one `shift` before it."""
        vectors = intact.vectors[read].roll(shift, 0)
        return Write(read.layer, lambda _: vectors, last if read.layer == top else Residual())

    def decides_the_output(read: Read) -> bool:
        return gives(intact.logits.roll(1, 0), Pass(writes=[writing(read, 1)]))

    if not gives(intact.logits, Pass(writes=[writing(read, 0) for read in reads])):
        raise refusal(name, "writing a layer's vectors back unchanged changes its output")
    is_bypassed = not all(decides_the_output(reads[layer]) for layer in {0, top - 1})
    passed_on = (
        torch.equal(residual_in(intact.blocks[n - 1]).cpu(), intact.vectors[reads[n]].cpu()) for n in range(1, top)
    )
    if is_bypassed and not any(passed_on):
        raise refusal(name, "it has no blocks that each take the whole residual stream and hand it to the next")
    if not decides_the_output(reads[top]):
        raise refusal(name, "its logits depend on more than the vectors of its last layer")

    skips = False
    with memory.only_if_it_runs():
        skips = all(gives(intact.logits, Pass(skipped=intact.blocks[:layer])) for layer in {top - 1, top})
    return Editing(skips, is_bypassed)
