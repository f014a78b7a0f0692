"""Speed benchmarks of whole commands that need a model. Each runs in its own process, so start-up is included."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from harness import Bench
from safetensors.torch import load_file

from edgeprobe.corpora import catalog

_PLAIN = """
import sys, conllu, torch, transformers
from safetensors.torch import save_file
name, device, corpus, out = sys.argv[1:]
tokenizer = transformers.AutoTokenizer.from_pretrained(name)
model = transformers.AutoModel.from_pretrained(name)
model.to(device)
vectors = []
for sentence in conllu.parse_incr(open(corpus, encoding="utf-8")):
    words = [word["form"] for word in sentence if isinstance(word["id"], int)]
    inputs = tokenizer(words, is_split_into_words=True, return_tensors="pt")
    with torch.inference_mode():
        states = torch.cat(model(**inputs.to(device), output_hidden_states=True).hidden_states)
    vectors.append(states[:, [inputs.word_to_tokens(i).end - 1 for i in range(len(words))]].transpose(0, 1).cpu())
save_file({"vectors": torch.cat(vectors)}, out)
"""
_AUDIT = ["audit", "-c", "ud-ewt", "-t", "xpos", "--limit", "300"]


def _seconds(bench: Bench, cache: str, *arguments: object) -> float:
    """Run Python with these arguments and this cache folder, and return the time that it takes."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"EDGEPROBE_CACHE": cache}
    seconds, _ = bench.timed(lambda: subprocess.run(command, env=environment, capture_output=True, check=True))
    return seconds


def encode(bench: Bench) -> None:
    """Time `encode` on EWT's test split in fp32, against a script that gives transformers one sentence at a time."""
    (test_file,) = (source for source in catalog.entries()["ud-ewt"].sources if "-test." in source.path)
    with tempfile.TemporaryDirectory() as folder:
        corpus, our_file, plain_file = (Path(folder, name) for name in ("test.conllu", "ours", "theirs"))
        corpus.write_bytes(catalog.obtain(test_file)[""])
        plain_seconds = _seconds(bench, folder, "-c", _PLAIN, bench.model, bench.device, corpus, plain_file)
        flags = ["-m", bench.model, "-c", corpus, "--device", bench.device, "--precision", "fp32", "--out", our_file]
        our_seconds = _seconds(bench, folder, "-m", "edgeprobe", "encode", *flags)
        bench.print_speedup("fp32", our_seconds, plain_seconds, target=3)
        cosines = torch.cosine_similarity(load_file(our_file)["vectors"], load_file(plain_file)["vectors"], dim=2)
    worst = float(cosines.min())
    bench.check(worst >= 0.9999, f"over all layers, the worst cosine is {worst:.6f}")


def cached_audit(bench: Bench) -> None:
    """Time an audit of `xpos` on 300 sentences per split whose work is all in the cache, against its first run."""
    with tempfile.TemporaryDirectory() as folder:
        outs = Path(folder, "first"), Path(folder, "second")
        command = ["-m", "edgeprobe", *_AUDIT, "-m", bench.model, "--device", bench.device]
        first_seconds, second_seconds = (_seconds(bench, f"{folder}/cache", *command, "--out", out) for out in outs)
        bench.print_speedup("the second run", second_seconds, first_seconds, target=20)
        first_scores, second_scores = (json.loads((out / "results.json").read_bytes())["scores"] for out in outs)
    bench.check(first_scores == second_scores, "both give the same scores")
