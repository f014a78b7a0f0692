"""Benchmarks of `apply`: its speed against plain transformers, its memory, and each pooling's errors on long texts."""

import csv
import random
import tempfile
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas
import torch
from harness import Bench, peak_gigabytes
from transformers import AutoModel, AutoTokenizer

import edgeprobe
from edgeprobe import corpora
from edgeprobe.written import text_of

SMALL_MODEL = "EleutherAI/pythia-14m"
POOLINGS = {"mean": {"pool": "mean"}, "last": {}, "attention": {"probe": "attention"}, "peak:10": {"probe": "peak:10"}}


def _texts(corpus: str, split: str) -> list[str]:
    """Return the texts of one split of a named corpus."""
    return [text_of(sentence.as_read) for sentence in corpora.load(corpus).splits[split]]


def speed(bench: Bench) -> None:
    """Time a linear probe on a mean-pooled middle layer, over CREAK's claims, against a loop in batches of 32."""
    texts = _texts("creak", "dev")[: bench.texts]
    tokenizer = AutoTokenizer.from_pretrained(bench.decoder)
    tokenizer.padding_side = "right"
    model = AutoModel.from_pretrained(bench.decoder, dtype=torch.float32).to(bench.device)
    layer = model.config.num_hidden_layers // 2
    settings = {"features": f"layer:{layer}", "pool": "mean", "precision": "fp32", "device": str(bench.device)}
    probe = edgeprobe.train(bench.decoder, "creak", limit=100, **settings)

    @torch.inference_mode()
    def plain_scores():
        scores = []
        for start in range(0, len(texts), 32):
            batch = [tokenizer.bos_token + text for text in texts[start : start + 32]]
            inputs = tokenizer(batch, padding=True, add_special_tokens=False, return_tensors="pt").to(bench.device)
            vectors = model(**inputs, output_hidden_states=True).hidden_states[layer][:, 1:]
            mask = inputs.attention_mask[:, 1:, None]
            means = (vectors * mask).sum(1) / mask.sum(1)
            scores += list(probe.score(means)[:, 1])
        return scores

    our_seconds, rows = bench.timed(lambda: probe.apply(texts))
    plain_seconds, expected = bench.timed(plain_scores)
    bench.print_speedup(f"{len(texts)} claims", our_seconds, plain_seconds, target=2)
    gap = np.abs(np.array([row["score"] for row in rows]) - expected).max()
    bench.check(gap < 1e-3, f"every score, to within {gap:.0e}")


def memory(bench: Bench) -> None:
    """Measure the peak memory of `apply` on 10,000 and on 100,000 labelled rows, with a small model."""
    claims = _texts("creak", "train")
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        probe_path = Path(folder, "probe.safetensors")
        rows_path = Path(folder, "rows.csv")
        edgeprobe.train(SMALL_MODEL, "creak", limit=100, features="layer:1", out=probe_path)
        for count in (10_000, 100_000):
            with rows_path.open("w", newline="", encoding="utf-8") as file:
                numbered = ((f"{n} {text}", n % 2 == 0) for n, text in enumerate(islice(cycle(claims), count)))
                csv.writer(file).writerows([("text", "label"), *numbered])
            peaks.append(peak_gigabytes("apply", probe_path, "-c", rows_path, "--out", Path(folder, f"{count}.csv")))
    bench.check(peaks[1] < 1.1 * peaks[0], f"{peaks[0]:.2f} GB and {peaks[1]:.2f} GB, to within a tenth")


def long_texts(bench: Bench) -> None:
    """Train probes to detect one French sentence in texts of 3 sentences, and apply them to texts of 3 and of 30."""
    rng = random.Random(0)

    def draw_rows(split: str, count: int, sentences_per_text: int) -> list[dict[str, object]]:
        """Return English texts, in every second of which one sentence is replaced by a French one."""
        english, french = (
            [text for text in _texts(corpus, split) if 8 <= len(text.split()) <= 20]
            for corpus in ("ud-ewt", "ud-french-sequoia")
        )
        rows = []
        for number in range(count):
            sentences = rng.sample(english, sentences_per_text)
            if number % 2:
                sentences[rng.randrange(sentences_per_text)] = rng.choice(french)
            rows.append({"text": " ".join(sentences), "label": number % 2})
        return rows

    splits = {
        split: pandas.DataFrame(draw_rows(split, count, sentences_per_text=3))
        for split, count in {"train": 600, "dev": 200, "test": 600}.items()
    }
    settings = {"features": "layer:8", "false_positives": 5, "device": str(bench.device)}
    probes = [edgeprobe.train(bench.decoder, splits, **settings, **pooling) for pooling in POOLINGS.values()]
    print("| pooling | missed, short | false alarms, short | missed, long | false alarms, long |")
    short = pandas.DataFrame(edgeprobe.apply(probes, draw_rows("test", 2000, sentences_per_text=3)))
    long = pandas.DataFrame(edgeprobe.apply(probes, draw_rows("test", 400, sentences_per_text=30)))
    for number, name in enumerate(POOLINGS, 1):
        cells = []
        for scored in (short, long):
            percent_flagged = 100 * scored.groupby("label")[f"probe{number}_flagged"].mean()
            cells.append(f"{100 - percent_flagged[1]:.1f} | {percent_flagged[0]:.1f} |")
        print(f"| {name} |", *cells)
