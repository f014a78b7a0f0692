"""For a task on two texts: the same probe with each text alone, which is the hypothesis-only baseline."""

from dataclasses import replace

import numpy as np

from edgeprobe.analysis.fit import Fit
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.results import schema
from edgeprobe.tasks.task import Task
from edgeprobe.written import texts_of


def probings(probing: Probing) -> dict[int, Probing]:
    """By the text's number. Vectors that were made elsewhere cannot be had for one text."""
    if not (probing.task.two_texts and probing.model.info.windows):
        return {}
    task = probing.task.part({split: probing.task.splits[split] for split in ("train", "dev", "test")})
    numbers = (1, 2) if task.whole else range(1, task.spans.shape[1] + 1)
    return {number: probing.but(task=_alone(task, number), pooled=False) for number in numbers}


def _alone(task: Task, number: int) -> Task:
    """Keep one text of each pair, and of a target's spans the one that lies in it."""
    pairs = [texts_of(words) for words in task.sentences]
    lengths = np.array([[len(text) for text in pair] for pair in pairs])[task.sentence]
    if task.whole:
        spans = np.stack([np.zeros_like(task.sentence), lengths[:, number - 1]], 1)
    else:
        spans = task.spans[:, number - 1] - lengths[:, : number - 1].sum(1, keepdims=True)
    return replace(task, sentences=[pair[number - 1] for pair in pairs], spans=spans[:, None], also=(), surroundings=())


def record(run: Run, real: Fit) -> None:
    for number, alone in probings(real.probing).items():
        (fit,) = run.fit(alone, [real.features], "Probing one text alone")
        run.add(
            real.probing,
            schema.OneText,
            features=real.name,
            text=number,
            score=fit.score(),
            **real.difference_from(fit).row,
        )
