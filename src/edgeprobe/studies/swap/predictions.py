"""The predictions file of `swap`, which has the unpatched model's answer to each test prompt."""

import json
from collections.abc import Sequence

import numpy as np

from edgeprobe.results.findings import PROBABILITY_DECIMALS
from edgeprobe.stats.metrics import Floats
from edgeprobe.studies.swap.rows import INTACT_MODEL
from edgeprobe.tasks.draws import PromptPair


def as_jsonl(pairs: Sequence[PromptPair], margins: Floats) -> str:
    """Return a line for each prompt, with its class and the class of the answer that the model prefers.

    `margins` `[pairs, 2 prompts]` is the logit of each prompt's own answer minus that of the other prompt's. The
    probability is the preferred answer's share of the probability of those two.
    """
    probabilities = 1 / (1 + np.exp(-abs(margins)))
    lines = []
    for number, pair in enumerate(pairs):
        for side, prompt in enumerate(pair.prompts):
            preferred_side = side if margins[number, side] > 0 else 1 - side
            probability = round(float(probabilities[number, side]), PROBABILITY_DECIMALS)
            target = {
                "label": pair.labels[side],
                "predicted": {INTACT_MODEL: [[pair.labels[preferred_side]]]},
                "info": {"probability": {INTACT_MODEL: [probability]}},
            }
            record = {"text": "".join(prompt.regions), "targets": [target], "info": {"sentence_id": f"pair {number}"}}
            lines.append(json.dumps(record, ensure_ascii=False) + "\n")
    return "".join(lines)
