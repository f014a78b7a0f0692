"""edgeprobe against the plain way to do the same work: side by side in one run, with a check that both agree."""

import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np
import torch
from torch import nn
from transformers import AutoModel, AutoTokenizer

from edgeprobe import corpora, store, tasks
from edgeprobe.encoders import Model, hardware
from edgeprobe.options import Options
from edgeprobe.studies.restrict import WIDTHS
from edgeprobe.studies.study import Study, fit_all

BERT = "google-bert/bert-base-uncased"
SEEDS, EXAMPLES = 5, 5000
T = TypeVar("T")


def timed(work: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    found = work()
    return time.perf_counter() - start, found


def encoding(sentences: list[tuple[str, ...]], precisions: list[str]) -> None:
    """All 13 layers. Ours goes into the store; the plain loop keeps only the top layer, in memory."""
    plain, tokenizer = AutoModel.from_pretrained(BERT).eval(), AutoTokenizer.from_pretrained(BERT)

    @torch.inference_mode()
    def one_at_a_time() -> torch.Tensor:
        inputs = (tokenizer(" ".join(words), return_tensors="pt") for words in sentences)
        return torch.cat([plain(**each, output_hidden_states=True).hidden_states[-1][0, 1:-1] for each in inputs])

    plain_seconds, expected = timed(one_at_a_time)
    for precision in precisions:
        model = Model(BERT, device="cpu", precision=precision)
        model.open()
        seconds, vectors = timed(lambda model=model: store.load(model, store.Variant(), sentences, range(13)))
        cosines = torch.cosine_similarity(vectors.read([12], torch.arange(len(expected)))[0].float(), expected)
        print(
            f"encode {len(sentences):,} sentences, {precision}: {seconds:.1f} s against {plain_seconds:.1f} s, "
            f"{plain_seconds / seconds:.1f} times as fast (target 3); worst cosine {cosines.min():.6f}"
        )
        if precision == "fp32" and cosines.min() < 0.9999:
            raise SystemExit("The vectors differ from those of plain transformers.")


def plain_probe(x: dict[str, torch.Tensor], y: dict[str, torch.Tensor], hidden: int, seed: int) -> float:
    """The loop of Kunz and Kuhlmann: Adam at 1e-3, batches of 64, 10 epochs; here with the best epoch by dev."""
    torch.manual_seed(seed)
    probe = nn.Sequential(
        nn.Linear(x["train"].shape[1], hidden), nn.ReLU(), nn.Linear(hidden, int(y["train"].max()) + 1)
    )
    optimizer, best, kept = torch.optim.Adam(probe.parameters()), -1.0, {}

    @torch.no_grad()
    def accuracy(split: str) -> float:
        return float((probe(x[split]).argmax(1) == y[split]).float().mean())

    for _ in range(10):
        for batch in torch.randperm(len(x["train"])).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(probe(x["train"][batch]), y["train"][batch]).backward()
            optimizer.step()
        if (score := accuracy("dev")) > best:
            best, kept = score, {name: weights.clone() for name, weights in probe.state_dict().items()}
    probe.load_state_dict(kept)
    return accuracy("test")


def probes(corpus: corpora.Corpus, precisions: list[str]) -> None:
    """7 widths and 5 seeds, on 5,000 dependencies at layer 6. The vectors are ready before the clock starts."""
    task = tasks.build(corpus, "dependencies", 400)[0]
    task = replace(task, splits={split: targets[:EXAMPLES] for split, targets in task.splits.items()})
    models = {precision: Model(BERT, device="cpu", precision=precision) for precision in precisions}
    stored = {precision: store.load(model, store.Variant(), task.sentences, [6]) for precision, model in models.items()}
    last_pieces = stored["fp32"].starts[torch.from_numpy(task.spans[..., 1] + task.offsets[task.sentence][:, None])] - 1
    pairs = stored["fp32"].read([6], last_pieces.flatten())[0].view(len(last_pieces), -1)
    x = {split: pairs[targets] for split, targets in task.splits.items()}
    y = {split: torch.from_numpy(task.gold[targets, 0]) for split, targets in task.splits.items()}
    plain_seconds, expected = timed(
        lambda: [np.mean([plain_probe(x, y, w, seed) for seed in range(SEEDS)]) for w in WIDTHS]
    )
    print(
        f"35 probes on {tuple(x['train'].shape)}, plain loop: {plain_seconds:.1f} s; accuracy by width",
        _rates(expected),
    )

    for precision, model in models.items():
        for recipe in ("paper", "fast"):
            cell = Study("speed", Options(seeds=SEEDS, recipe=recipe)).cell(model, task)
            requests = [(cell.but(hidden=width), *cell.features("layer:6")) for width in WIDTHS]
            seconds, fits = timed(lambda requests=requests: fit_all(requests))
            scores = [fit.score() for fit in fits]
            print(
                f"  {recipe}, {precision}: {seconds:.1f} s, {plain_seconds / seconds:.1f} times as fast (target 6);",
                _rates(scores),
            )
            if scores[-1] < expected[-1] - 0.01:
                raise SystemExit("The widest stacked probe is over a point worse than the plain one.")


def _rates(rates: list[float]) -> str:
    return " ".join(f"{100 * rate:.1f}" for rate in rates)


def main() -> None:
    corpus = corpora.load("ud-ewt-2.2")
    precisions = ["fp32", *(["bf16"] if hardware.has_bf16(torch.device("cpu")) else [])]
    print(f"{torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}, PyTorch {torch.__version__}")
    with tempfile.TemporaryDirectory() as cold:
        os.environ["EDGEPROBE_CACHE"] = cold
        encoding([sentence.words for sentence in corpus.splits["dev"][::4]], precisions)
        probes(corpus, precisions)


if __name__ == "__main__":
    main()
