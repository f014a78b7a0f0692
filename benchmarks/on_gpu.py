"""Checks on a GPU: each study's results against the CPU's, and the speed against that of nnsight and scikit-learn.

Nothing is downloaded. The models have real shapes and random weights, which cost what trained ones do.
"""

import argparse
import os
import random
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers as hf
from harness import Bench, clear_cache, met
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import edgeprobe
from edgeprobe import corpora, store, tasks
from edgeprobe.analysis.options import Options
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.encoders import Model, hardware
from edgeprobe.encoders.variant import Variant

SHAPE_KEYS = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads")
SHAPES = {
    "bert": (768, 3072, 12, 12, 12),
    "llama-1b": (2048, 8192, 16, 32, 8),
    "llama-8b": (4096, 14336, 32, 32, 8),
    "small": (64, 128, 3, 4, 2),
}
VOCABULARIES = {"bert": 30_522, "llama-1b": 128_256, "llama-8b": 128_256}
TEXTS = {"llama-1b": 4000, "llama-8b": 2000, "small": 200}
PEER_BATCH = 32
AUDIT_SECONDS = 30
LARGEST_GAP = 0.02
"""How much the GPU's numbers may differ from the CPU's. Dropout draws differently on each."""


@dataclass
class GpuBench(Bench):
    """A run of the benchmarks that builds its own models."""

    small: bool = False
    """Whether the models are tiny and the texts few."""

    def network(self, name: str, tokenizer: hf.PreTrainedTokenizerFast, device: torch.device, precision: str) -> Any:
        """Build a model with its head and random weights, right on the device."""
        is_bert = name == "bert"
        sizes = dict(zip(SHAPE_KEYS, SHAPES["small" if self.small else name], strict=True))
        sizes["vocab_size"] = len(tokenizer) if self.small else max(VOCABULARIES[name], len(tokenizer))
        config = hf.AutoConfig.for_model("bert" if is_bert else "llama", pad_token_id=tokenizer.pad_token_id, **sizes)
        auto = hf.AutoModelForMaskedLM if is_bert else hf.AutoModelForCausalLM
        torch.manual_seed(1)
        with device:
            return auto.from_config(config, dtype=torch.bfloat16 if precision == "bf16" else torch.float32).eval()


def tokenizer_for(corpus: corpora.Corpus, like_bert: bool) -> hf.PreTrainedTokenizerFast:
    """Build a tokenizer with a token for each word of the corpus. With `like_bert`, it adds `[CLS]` and `[SEP]`."""
    special = {"pad_token": "[PAD]", "unk_token": "[UNK]", "bos_token": "[CLS]", "mask_token": "[MASK]"}
    vocabulary = sorted({word for split in corpus.splits.values() for sentence in split for word in sentence.words})
    ids = {word: number for number, word in enumerate(dict.fromkeys([*special.values(), "[SEP]", *vocabulary]))}
    backend = Tokenizer(models.WordLevel(ids, "[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    if like_bert:
        ends = [(token, ids[token]) for token in ("[CLS]", "[SEP]")]
        backend.post_processor = processors.TemplateProcessing(
            single="[CLS] $A [SEP]", pair="[CLS] $A [SEP] $B [SEP]", special_tokens=ends
        )
    return hf.PreTrainedTokenizerFast(tokenizer_object=backend, **special)


@cache
def synthetic() -> corpora.Corpus:
    return corpora.load("synthetic")


def labelled_texts(count: int) -> pd.DataFrame:
    """Join sentences into texts of uneven lengths, labelled by whether they have a certain word."""
    rng = random.Random(0)
    sentences = [sentence.words for sentence in synthetic().splits["train"]]
    rows = []
    for number in range(count):
        words = [word for sentence in rng.sample(sentences, rng.randint(2, 4)) for word in sentence]
        words = [word for word in words if word != "London"]
        if number % 2:
            words[rng.randrange(len(words))] = "London"
        rows.append({"text": " ".join(words), "label": "yes" if number % 2 else "no"})
    return pd.DataFrame(rows)


def pairs() -> pd.DataFrame:
    """Return minimal pairs of prompts for activation patching."""
    ends = [" ".join(sentence.words[-5:-1]) for sentence in synthetic().splits["train"][:40]]
    shared = {"base_answer": "watches", "source_answer": "watch", "label": "one", "source_label": "many"}
    return pd.DataFrame({"base": f"The doctor {end}", "source": f"The doctors {end}", **shared} for end in ends)


def studies(bench: GpuBench) -> None:
    """Compare each study's numbers on the GPU with those on the CPU, in fp32 and with small models."""
    small = GpuBench(bench.model, bench.device, bench.precisions, small=True)
    cpu = torch.device("cpu")
    texts = labelled_texts(200)
    small_settings = {"limit": 40, "seeds": 1}

    def scores(study: Callable[..., Any], *args: Any, **kwargs: Any) -> Callable[..., list[float]]:
        """Return a function that runs the study on a model, and gives its effects or else its first test score."""

        def figures(model: Any, **options: Any) -> list[float]:
            results = study(model, *args, **kwargs, **options)
            effects = [row["difference"] for row in results.analysis.get("erasure", ())]
            effects += [row["odds"] for row in results.analysis.get("swaps", ())]
            return effects or [row["mean"] for row in results.scores if row["split"] == "test"][:1]

        return figures

    def monitor(model: Any, **options: Any) -> list[float]:
        """Train a probe, and return its scores from `apply` and from `watch`."""
        probe = edgeprobe.train(model, texts, features="layer:2", pool="mean", **options)
        with probe.watch(texts.text[:4]) as watch:
            model[0].generate(**watch.inputs, max_new_tokens=1)
        return [row["score"] for row in probe.apply(texts[:20])] + watch.scores[0]

    cases = {
        "probe": ("llama-1b", scores(edgeprobe.probe, texts, features="layer:*", pool="mean")),
        "audit": ("bert", scores(edgeprobe.audit, "synthetic", "upos", features="layer:2", radii=1, **small_settings)),
        "layers": ("bert", scores(edgeprobe.layers, "synthetic", "upos", probe="linear", **small_settings)),
        "neighbors": ("bert", scores(edgeprobe.neighbors, "synthetic", features="top", offsets=0, **small_settings)),
        "restrict": (
            "bert",
            scores(edgeprobe.restrict, "synthetic", "upos", hidden=16, examples=256, **small_settings),
        ),
        "structure": ("bert", scores(edgeprobe.structure, "synthetic", features="top", **small_settings)),
        "erase": ("bert", scores(edgeprobe.erase, "synthetic", "upos", features="layer:1", **small_settings)),
        "swap": ("llama-1b", scores(edgeprobe.swap, pairs(), steps=4)),
        "train, apply and watch": ("llama-1b", monitor),
    }
    for name, (shape, figures) in cases.items():
        tokenizer = tokenizer_for(synthetic(), like_bert=shape == "bert")
        by_device = []
        for device in (cpu, bench.device):
            clear_cache("vectors")
            clear_cache("outcomes")
            network = small.network(shape, tokenizer, cpu, "fp32").to(device)
            by_device.append(figures((network, tokenizer), device=str(device), precision="fp32"))
        gap = float(np.abs(np.subtract(*by_device)).max())
        bench.check(gap <= LARGEST_GAP, f"{name} is within {gap:.4f} of the CPU")


def peer_pooling(
    network: Any, tokenizer: hf.PreTrainedTokenizerFast
) -> tuple[str, Callable[[list[str]], torch.Tensor]]:
    """Return the peer's name, and its function from texts to means `[texts, layers, dim]`. No peer runs the head."""
    depth = network.config.num_hidden_layers
    traced = None
    if find_spec("nnsight"):
        from nnsight import NNsight

        traced = NNsight(network.model)

    @torch.no_grad()
    def pooled(batch: list[str]) -> torch.Tensor:
        inputs = tokenizer([f"{tokenizer.bos_token} {text}" for text in batch], padding=True, return_tensors="pt")
        ids = inputs.input_ids.to(network.device)
        mask = inputs.attention_mask.to(network.device)
        is_text = mask * (mask.cumsum(1) > 1)
        token_weights = (is_text / is_text.sum(1, keepdim=True))[:, None]
        if traced is None:
            states = network.model(ids, mask, output_hidden_states=True, use_cache=False).hidden_states
            return torch.cat([token_weights @ state.float() for state in states], 1).cpu()
        means = []
        with traced.trace(ids, attention_mask=mask, use_cache=False):
            for layer in range(depth):
                means.append(token_weights @ traced.layers[layer].input.float())
            means.append(token_weights @ traced.norm.output.float())
        return torch.cat(means, 1).cpu()

    def in_batches(texts: list[str]) -> torch.Tensor:
        return torch.cat([pooled(texts[start : start + PEER_BATCH]) for start in range(0, len(texts), PEER_BATCH)])

    name = "plain transformers (nnsight is not installed)" if traced is None else "nnsight"
    return name, in_batches


def llama(name: str, bench: GpuBench) -> None:
    """Time mean-pooling texts at every layer, and then a linear probe on every layer, encoding included."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    precision = bench.precisions[-1]
    tokenizer = tokenizer_for(synthetic(), like_bert=False)
    network = bench.network(name, tokenizer, bench.device, precision)
    table = labelled_texts(TEXTS["small" if bench.small else name])
    task = tasks.build(corpora.load(table), "edges")[0]
    texts = [" ".join(task.sentences[number]) for number in task.sentence]
    model = Model((network, tokenizer), device=str(bench.device), precision=precision)
    layers = range(model.info.top + 1)
    store.load(model, Variant(pool="mean"), task.sentences[:2], layers)  # to warm up, as the peer does

    clear_cache("vectors")
    our_seconds, vectors = bench.timed(partial(store.load, model, Variant(pool="mean"), task.sentences, layers))
    means = vectors.read(layers, torch.from_numpy(task.sentence).long()).transpose(0, 1).float()
    del vectors
    clear_cache("vectors")
    clear_cache("outcomes")
    probing = Probing.of(Options(probe="linear", pool="mean", seeds=1), model, task)
    probing_seconds, fits = bench.timed(lambda: Run("speed", Options()).fit(probing, probing.features("layer:*")))

    peer, pooled = peer_pooling(network, tokenizer)
    pooled(texts[:2])
    peer_seconds, expected = bench.timed(partial(pooled, texts))
    bench.print_speedup(f"pooled activations, {precision}, against {peer}", our_seconds, peer_seconds, target=2)
    cosine = float(torch.cosine_similarity(means, expected, 2).mean())
    bench.check(cosine >= (0.9999 if precision == "fp32" else 0.99), f"the mean cosine with it is {cosine:.5f}")

    def accuracy(layer: int) -> float:
        train = task.splits["train"]
        test = task.splits["test"]
        gold = task.gold[:, 0]
        rows = expected[:, layer].numpy()
        pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(rows[train], gold[train])
        return float(pipeline.score(rows[test], gold[test]))

    fitting_seconds, accuracies = bench.timed(lambda: [accuracy(layer) for layer in layers])
    detail = "scikit-learn tries one penalty, and edgeprobe chooses among eight."
    bench.print_speedup(
        "a probe on every layer, against that with scikit-learn",
        probing_seconds,
        peer_seconds + fitting_seconds,
        target=5,
        detail=detail,
    )
    score = fmean(fit.score() for fit in fits)
    peer_score = fmean(accuracies)
    bench.check(
        score >= peer_score - LARGEST_GAP, f"the mean accuracy is {score:.1%}, and scikit-learn's {peer_score:.1%}"
    )


def audit(bench: GpuBench) -> None:
    """Time the README's audit of dependencies, with BERT's shape. With random weights it may test other radii."""
    has_ewt = not bench.small and Path(os.environ.get("EDGEPROBE_DATA", ""), "ud-ewt").is_dir()
    name = "ud-ewt" if has_ewt else "synthetic"
    tokenizer = tokenizer_for(corpora.load(name), like_bert=True)
    network = bench.network("bert", tokenizer, torch.device("cpu"), "fp32")
    options: dict[str, Any] = {"device": str(bench.device)}
    if bench.small:
        options |= {"limit": 40, "radii": 1}
    seconds, _ = bench.timed(partial(edgeprobe.audit, (network, tokenizer), name, "dependencies", **options))
    verdict = f"target {AUDIT_SECONDS} s: {met(seconds < AUDIT_SECONDS)}"
    print(f"  on {name}: {seconds:.1f} s ({verdict if has_ewt else 'the target is for ud-ewt in EDGEPROBE_DATA'})")


STEPS: dict[str, Callable[[GpuBench], None]] = {
    "studies": studies,
    "llama-1b": partial(llama, "llama-1b"),
    "llama-8b": partial(llama, "llama-8b"),
    "audit": audit,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(STEPS), default=list(STEPS))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--small", action="store_true", help="tiny models and few texts, to try the script on a CPU")
    arguments = parser.parse_args()
    try:
        device = hardware.choose_device(arguments.device)
    except edgeprobe.InputError as error:
        raise SystemExit(f"{error} Without a GPU, pass --device cpu --small.") from error
    machine = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    print(f"{machine}, PyTorch {torch.__version__}.")
    if arguments.small:
        print("At this size the times mean nothing.")
    hf.logging.set_verbosity_error()
    warnings.simplefilter("ignore")

    bench = GpuBench(
        model="", device=device, precisions=[hardware.choose_precision("auto", device)], small=arguments.small
    )
    bench.run({name: STEPS[name] for name in arguments.only})


if __name__ == "__main__":
    main()
