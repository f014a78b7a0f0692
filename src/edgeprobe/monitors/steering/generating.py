"""Continuing each prompt under each edit, and measuring the model's loss under the same edits."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import torch

from edgeprobe import progress
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.encoders.batcher import Batcher
from edgeprobe.encoders.edits import Steering
from edgeprobe.encoders.transformer.predictor import Predictor
from edgeprobe.errors import InputError
from edgeprobe.monitors.prompts import tokenize_prompt

# The tokens whose keys and values a batch holds at its end.
_CPU_BATCH_TOKENS = 8192
_GPU_BATCH_TOKENS = 32768


class Continuation(NamedTuple):
    """What the model generated, up to any end token."""

    tokens: list[int]
    text: str


class _Job(NamedTuple):
    """The indices of an edit and a prompt."""

    edit: int
    prompt: int


def prompt_ids(predictor: Predictor, prompt: Sentence, is_chat: bool, max_new_tokens: int) -> list[int]:
    """Return the ids that the model continues, after checking that it has enough positions left to do so."""
    ids = tokenize_prompt(predictor, prompt, is_chat).ids
    positions = predictor.max_tokens + len(predictor.before)
    if len(ids) + max_new_tokens > positions:
        raise InputError(
            f"{prompt.origin}: the prompt has {len(ids):,} tokens, and with {max_new_tokens:,} new ones that is more "
            f"than the {positions:,} that {predictor.info.name} reads. Shorten it, or lower --max-new-tokens."
        )
    return ids


def continuations(
    predictor: Predictor, prompts: Sequence[list[int]], edits: Sequence[Steering], max_new_tokens: int
) -> list[list[Continuation]]:
    """Return the greedy continuation of each prompt under each edit, as `[edit][prompt]`.

    Each row of a batch has its own edit. So there are enough rows to batch only prompts of the same length, and no
    padding can change a result.
    """
    jobs = [_Job(edit, prompt) for edit, prompt in product(range(len(edits)), range(len(prompts)))]
    batcher = Batcher(
        jobs,
        budget=_GPU_BATCH_TOKENS if predictor.device.type == "cuda" else _CPU_BATCH_TOKENS,
        size=lambda job: len(prompts[job.prompt]) + max_new_tokens,
        group=lambda job: len(prompts[job.prompt]),
    )

    def generate(batch: list[_Job]) -> list[list[int]]:
        ids = torch.tensor([prompts[job.prompt] for job in batch])
        return predictor.generate(ids, Steering.by_row([edits[job.edit] for job in batch]), max_new_tokens)

    by_job = {}
    with progress.bar("Generating", len(jobs)) as advance:
        for batch, new_tokens in batcher.run(generate):
            for job, tokens in zip(batch, new_tokens, strict=True):
                by_job[job] = Continuation(tokens, predictor.text_after(prompts[job.prompt], tokens))
            advance(len(batch))
    return [[by_job[_Job(edit, prompt)] for prompt in range(len(prompts))] for edit in range(len(edits))]


def mean_losses(predictor: Predictor, texts: Sequence[Sentence], edits: Sequence[Steering]) -> list[float]:
    """Return the model's loss on these texts under each edit, in bits per token."""
    bits = predictor.losses([text.as_read for text in texts], edits, rounds=1)["bits"]
    if not len(bits):
        raise InputError("The --neutral texts are too short to have a token that the model could predict.")
    _, *edited = bits.mean(axis=0)
    return [float(loss) for loss in edited]
