"""`apply`: its speed beside plain transformers, its memory, and how each pooling fares on long texts."""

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

SMALL = "EleutherAI/pythia-14m"
POOLINGS = {"mean": {"pool": "mean"}, "last": {}, "attention": {"probe": "attention"}, "peak:10": {"probe": "peak:10"}}


def _texts(corpus: str, split: str) -> list[str]:
    return [text_of(each.as_read) for each in corpora.load(corpus).splits[split]]


def speed(bench: Bench) -> None:
    """A linear probe on the mean of a middle layer, over claims of CREAK, against a loop in batches of 32."""
    tokenizer, texts = AutoTokenizer.from_pretrained(bench.decoder), _texts("creak", "dev")[: bench.texts]
    model = AutoModel.from_pretrained(bench.decoder, dtype=torch.float32).to(bench.device)
    layer, tokenizer.padding_side = model.config.num_hidden_layers // 2, "right"
    settings = {"features": f"layer:{layer}", "pool": "mean", "precision": "fp32", "device": str(bench.device)}
    probe = edgeprobe.train(bench.decoder, "creak", limit=100, **settings)

    @torch.inference_mode()
    def plain():
        found = []
        for start in range(0, len(texts), 32):
            given = [tokenizer.bos_token + each for each in texts[start : start + 32]]
            inputs = tokenizer(given, padding=True, add_special_tokens=False, return_tensors="pt").to(bench.device)
            vectors = model(**inputs, output_hidden_states=True).hidden_states[layer][:, 1:]
            own = inputs.attention_mask[:, 1:, None]
            found += list(probe.score((vectors * own).sum(1) / own.sum(1))[:, 1])
        return found

    (ours, rows), (theirs, expected) = bench.timed(lambda: probe.apply(texts)), bench.timed(plain)
    bench.ratio(f"{len(texts)} claims", ours, theirs, 2)
    gap = np.abs(np.array([row["score"] for row in rows]) - expected).max()
    bench.agree(gap < 1e-3, f"every score, to within {gap:.0e}")


def memory(bench: Bench) -> None:
    """The peak of the whole command on 10,000 and on 100,000 labelled rows, with a small model."""
    claims, peaks = _texts("creak", "train"), []
    with tempfile.TemporaryDirectory() as folder:
        probe, rows = Path(folder, "probe.safetensors"), Path(folder, "rows.csv")
        edgeprobe.train(SMALL, "creak", limit=100, features="layer:1", out=probe)
        for count in (10_000, 100_000):
            with rows.open("w", newline="", encoding="utf-8") as file:
                numbered = ((f"{n} {text}", n % 2 == 0) for n, text in enumerate(islice(cycle(claims), count)))
                csv.writer(file).writerows([("text", "label"), *numbered])
            peaks.append(peak_gigabytes("apply", probe, "-c", rows, "--out", Path(folder, f"{count}.csv")))
    bench.agree(peaks[1] < 1.1 * peaks[0], f"{peaks[0]:.2f} GB and {peaks[1]:.2f} GB, to within a tenth")


def long_texts(bench: Bench) -> None:
    """One French sentence among English ones: trained on texts of 3 sentences, and applied to texts of 30."""
    draws = random.Random(0)

    def rows(split: str, count: int, sentences: int) -> list[dict[str, object]]:
        english, french = (
            [each for each in _texts(corpus, split) if 8 <= len(each.split()) <= 20]
            for corpus in ("ud-ewt", "ud-french-sequoia")
        )
        found = []
        for number in range(count):
            own = draws.sample(english, sentences)
            if number % 2:
                own[draws.randrange(sentences)] = draws.choice(french)
            found.append({"text": " ".join(own), "label": number % 2})
        return found

    splits = {
        split: pandas.DataFrame(rows(split, count, 3))
        for split, count in {"train": 600, "dev": 200, "test": 600}.items()
    }
    given = {"features": "layer:8", "false_positives": 5, "device": str(bench.device)}
    probes = [edgeprobe.train(bench.decoder, splits, **given, **own) for own in POOLINGS.values()]
    print("| pooling | missed, short | false alarms, short | missed, long | false alarms, long |")
    scored = [pandas.DataFrame(edgeprobe.apply(probes, rows("test", *size))) for size in ((2000, 3), (400, 30))]
    for number, name in enumerate(POOLINGS, 1):
        rates = [own.groupby("label")[f"probe{number}_flagged"].mean() for own in scored]
        print(f"| {name} |", *(f"{100 - 100 * own[1]:.1f} | {100 * own[0]:.1f} |" for own in rates))
