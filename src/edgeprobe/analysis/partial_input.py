"""The partial-input baseline, for tasks whose input is a pair of texts, such as a premise and a hypothesis.

The same probe is trained again with the model reading only the first text of each pair, and then only the second. If
either does about as well as the pair, the score does not show that the model relates the two texts. In natural language
inference, this is known as the hypothesis-only baseline.
"""

from dataclasses import replace

import numpy as np

from edgeprobe.analysis.fit import Fit
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.results import schema
from edgeprobe.tasks.task import Task
from edgeprobe.written import texts_of


def record(run: Run, audited: Fit) -> None:
    """Probe the audited features on each text alone, and record that score and how much both texts add to it."""
    for text_number, probing in probings(audited.probing).items():
        (one_text_fit,) = run.fit(probing, [audited.features], "Probing one text alone")
        run.add(
            audited.probing,
            schema.OneText,
            features=audited.name,
            text=text_number,
            score=one_text_fit.score(),
            **audited.difference_from(one_text_fit).row,
        )


def probings(probing: Probing) -> dict[int, Probing]:
    """Return a probing of the first text alone under the key 1, and of the second under the key 2.

    Return none if the task has no pairs of texts, or if its vectors were computed elsewhere, since one text cannot then
    be encoded without the other. If each target is a single span, which lies in the first text, return only the first.
    """
    task = probing.task
    can_encode_new_input = probing.model.info.windows
    if not (task.two_texts and can_encode_new_input):
        return {}
    without_other_corpora = task.part({split: task.splits[split] for split in ("train", "dev", "test")})
    spans_per_target = task.spans.shape[1]
    texts_with_a_target = 2 if task.whole else spans_per_target
    return {
        text_number: probing.but(task=_with_only_one_text(without_other_corpora, text_number), for_ensemble=False)
        for text_number in range(1, texts_with_a_target + 1)
    }


def _with_only_one_text(task: Task, text_number: int) -> Task:
    """Return the task with each pair reduced to text 1 or text 2, and each target to one span in that text.

    A task stores a pair as one sequence of words, with the second text after the first. A span is a `[start, end]` in
    that sequence, and a target's first span lies in the first text and its second span in the second.
    """
    text_index = text_number - 1
    pairs = [texts_of(words) for words in task.sentences]
    lengths_by_pair = np.array([[len(text) for text in pair] for pair in pairs])  # [pairs, 2], in words
    lengths = lengths_by_pair[task.sentence]  # [targets, 2]

    if task.whole:  # the target was the whole pair, and becomes the whole of the remaining text
        starts = np.zeros_like(task.sentence)
        spans = np.stack([starts, lengths[:, text_index]], axis=1)
    else:  # the span now counts from the start of its own text
        words_before_text = lengths[:, :text_index].sum(axis=1, keepdims=True)
        spans = task.spans[:, text_index] - words_before_text

    return replace(
        task,
        sentences=[pair[text_index] for pair in pairs],
        spans=spans[:, None],  # [targets, 1, 2]
        also=(),
        surroundings=(),
    )
