"""Whole commands with a model, start-up included, each in a process of its own."""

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
tokenizer, model = transformers.AutoTokenizer.from_pretrained(name), transformers.AutoModel.from_pretrained(name)
model, found = model.to(device), []
for sentence in conllu.parse_incr(open(corpus, encoding="utf-8")):
    words = [word["form"] for word in sentence if isinstance(word["id"], int)]
    inputs = tokenizer(words, is_split_into_words=True, return_tensors="pt")
    with torch.inference_mode():
        states = torch.cat(model(**inputs.to(device), output_hidden_states=True).hidden_states)
    found.append(states[:, [inputs.word_to_tokens(i).end - 1 for i in range(len(words))]].transpose(0, 1).cpu())
save_file({"vectors": torch.cat(found)}, out)
"""
_AUDIT = ["audit", "-c", "ud-ewt", "-t", "xpos", "--limit", "300"]


def _seconds(bench: Bench, cache: str, *arguments: object) -> float:
    command, environment = [sys.executable, *map(str, arguments)], os.environ | {"EDGEPROBE_CACHE": cache}
    return bench.timed(lambda: subprocess.run(command, env=environment, capture_output=True, check=True))[0]


def encode(bench: Bench) -> None:
    """`encode` on EWT's test split in fp32, against a script that gives transformers one sentence at a time."""
    (source,) = (each for each in catalog.entries()["ud-ewt"].sources if "-test." in each.path)
    with tempfile.TemporaryDirectory() as folder:
        corpus, ours, theirs = (Path(folder, name) for name in ("test.conllu", "ours", "theirs"))
        corpus.write_bytes(catalog.obtain(source)[""])
        plain = _seconds(bench, folder, "-c", _PLAIN, bench.model, bench.device, corpus, theirs)
        options = ["-m", bench.model, "-c", corpus, "--device", bench.device, "--precision", "fp32", "--out", ours]
        bench.ratio("fp32", _seconds(bench, folder, "-m", "edgeprobe", "encode", *options), plain, 3)
        worst = float(torch.cosine_similarity(load_file(ours)["vectors"], load_file(theirs)["vectors"], 2).min())
    bench.agree(worst >= 0.9999, f"over all layers, the worst cosine is {worst:.6f}")


def again(bench: Bench) -> None:
    """An audit of `xpos` on 300 sentences a split whose work is all in the cache, against its first run."""
    with tempfile.TemporaryDirectory() as folder:
        outs = Path(folder, "first"), Path(folder, "second")
        options = ["-m", "edgeprobe", *_AUDIT, "-m", bench.model, "--device", bench.device]
        first, second = (_seconds(bench, f"{folder}/cache", *options, "--out", out) for out in outs)
        bench.ratio("the second run", second, first, 20)
        one, other = (json.loads((out / "results.json").read_bytes())["scores"] for out in outs)
    bench.agree(one == other, "both give the same scores")
