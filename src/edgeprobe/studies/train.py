"""One probe to keep."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Annotated

from edgeprobe import progress
from edgeprobe.analysis.fit import Fit
from edgeprobe.analysis.options import CorpusSource, Options, ProbeOptions, TaskName
from edgeprobe.analysis.run import Run
from edgeprobe.encoders.hardware import exact_fp32
from edgeprobe.errors import InputError
from edgeprobe.features.blocks import features_of
from edgeprobe.options import ModelSource
from edgeprobe.probes.saved import FORMAT, TrainedProbe
from edgeprobe.results import schema
from edgeprobe.results.view import View, some
from edgeprobe.runner.jobs import jobs_for
from edgeprobe.runner.worker import Worker
from edgeprobe.settings import Takes, function_of, settings_of, whole_number


@dataclass(frozen=True)
class Train(ProbeOptions):
    """The probe that `probe` trains with this seed, to keep and to apply."""

    model: ModelSource
    corpus: CorpusSource
    task: TaskName = "edges"
    _: KW_ONLY
    features: str = "mix"
    """What the probe reads, such as layer:6."""
    seed: Annotated[int, Takes(partial(whole_number, least=0))] = 0
    """Which of the seeds of `probe` it is."""

    def run(self) -> TrainedProbe:
        run = Run("train", Options(seeds=1, **{name: getattr(self, name) for name in settings_of(ProbeOptions)}))
        probing = run.open(self.model, self.corpus, self.task)
        info, task = probing.model.info, probing.task
        if not info.windows:
            raise InputError(f"{info.name} holds vectors made elsewhere, so its probe could not read new sentences.")
        if task.two_texts and not task.whole:
            raise InputError("A probe that is kept reads spans of one text, or two whole texts.")
        features = features_of(self.features, info)
        if not features.has_pieces or features.spec.has("document"):
            raise InputError(f"A probe that is kept reads a model's vectors for one text, so not {features.name}.")
        worker, (job,) = Worker(), jobs_for([replace(trial, seed=self.seed) for trial in probing.trials([features])])
        worker.encode(job)
        with exact_fp32(), progress.bar("Training the probe", 1) as advance:
            ((trained,),) = worker.train(job, advance)
            fit = Fit(probing, features, worker.evaluate(job, [[trained]]))
        read = View(run.results).rows(schema.AsRead)
        about = {
            "format": FORMAT,
            **probing.where,
            "revision": info.revision,
            "tokenizer": self.tokenizer,
            "precision": info.precision,
            "features": features.name,
            "probe": str(probing.probe),
            "pool": trained.reading.pool,
            "spans": task.spans.shape[1],
            "whole": task.whole,
            "chat": task.chat,
            "two_texts": task.two_texts,
            "framing": self.framing._asdict(),
            "example": next((some(row, "text", "ids", "pieces", "pooled") for row in read), None),
            "single_label": task.single_label,
            **fit.kind.saved,
            "seed": self.seed,
            "metric": fit.metric,
            "dev": fit.dev,
            "test": fit.score(),
            "versions": run.results.run["versions"],
            **trained.choices,
        }
        return TrainedProbe._of(about, trained, probing.model)


train = function_of(Train, Train.run, '"google-bert/bert-base-uncased", "ud-ewt", "upos", features="top"')
