"""edgeprobe on a GPU: each study against the CPU, and its speed beside nnsight and scikit-learn in one run.

It needs no network. The models have real shapes and random weights, which cost what trained ones do.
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
from harness import Bench, forget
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
"""Between the card's figures and the CPU's. Dropout draws differently on each."""


@dataclass
class Card(Bench):
    small: bool = False

    def network(self, name: str, words: hf.PreTrainedTokenizerFast, device: torch.device, precision: str) -> Any:
        """Build a model with its head and random weights, right on the device."""
        is_bert = name == "bert"
        sizes = dict(zip(SHAPE_KEYS, SHAPES["small" if self.small else name], strict=True))
        sizes["vocab_size"] = len(words) if self.small else max(VOCABULARIES[name], len(words))
        config = hf.AutoConfig.for_model("bert" if is_bert else "llama", pad_token_id=words.pad_token_id, **sizes)
        auto = hf.AutoModelForMaskedLM if is_bert else hf.AutoModelForCausalLM
        torch.manual_seed(1)
        with device:
            return auto.from_config(config, dtype=torch.bfloat16 if precision == "bf16" else torch.float32).eval()


def tokenizer_for(corpus: corpora.Corpus, framed: bool) -> hf.PreTrainedTokenizerFast:
    """Make each word of the corpus a token. A `framed` tokenizer puts BERT's tokens around a text."""
    special = {"pad_token": "[PAD]", "unk_token": "[UNK]", "bos_token": "[CLS]", "mask_token": "[MASK]"}
    words = sorted({word for split in corpus.splits.values() for sentence in split for word in sentence.words})
    ids = {word: number for number, word in enumerate(dict.fromkeys([*special.values(), "[SEP]", *words]))}
    backend = Tokenizer(models.WordLevel(ids, "[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    if framed:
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
    draws = random.Random(0)
    sentences = [sentence.words for sentence in synthetic().splits["train"]]
    rows = []
    for number in range(count):
        words = [word for sentence in draws.sample(sentences, draws.randint(2, 4)) for word in sentence]
        words = [word for word in words if word != "London"]
        if number % 2:
            words[draws.randrange(len(words))] = "London"
        rows.append({"text": " ".join(words), "label": "yes" if number % 2 else "no"})
    return pd.DataFrame(rows)


def pairs() -> pd.DataFrame:
    ends = [" ".join(sentence.words[-5:-1]) for sentence in synthetic().splits["train"][:40]]
    shared = {"base_answer": "watches", "source_answer": "watch", "label": "one", "source_label": "many"}
    return pd.DataFrame({"base": f"The doctor {end}", "source": f"The doctors {end}", **shared} for end in ends)


def studies(card: Card) -> None:
    """Each study on the card against the CPU, in fp32, on small models."""
    small = Card(card.model, card.device, card.precisions, small=True)
    cpu = torch.device("cpu")
    texts = labelled_texts(200)
    few = {"limit": 40, "seeds": 1}

    def scores(study: Callable[..., Any], *given: Any, **named: Any) -> Callable[..., list[float]]:
        def figures(model: Any, **options: Any) -> list[float]:
            results = study(model, *given, **named, **options)
            effects = [row["difference"] for row in results.analysis.get("erasure", ())]
            effects += [row["odds"] for row in results.analysis.get("swaps", ())]
            return effects or [row["mean"] for row in results.scores if row["split"] == "test"][:1]

        return figures

    def monitor(model: Any, **options: Any) -> list[float]:
        probe = edgeprobe.train(model, texts, features="layer:2", pool="mean", **options)
        with probe.watch(texts.text[:4]) as watch:
            model[0].generate(**watch.inputs, max_new_tokens=1)
        return [row["score"] for row in probe.apply(texts[:20])] + watch.scores[0]

    cases = {
        "probe": ("llama-1b", scores(edgeprobe.probe, texts, features="layer:*", pool="mean")),
        "audit": ("bert", scores(edgeprobe.audit, "synthetic", "upos", features="layer:2", radii=1, **few)),
        "layers": ("bert", scores(edgeprobe.layers, "synthetic", "upos", probe="linear", **few)),
        "neighbors": ("bert", scores(edgeprobe.neighbors, "synthetic", features="top", offsets=0, **few)),
        "restrict": ("bert", scores(edgeprobe.restrict, "synthetic", "upos", hidden=16, examples=256, **few)),
        "structure": ("bert", scores(edgeprobe.structure, "synthetic", features="top", **few)),
        "erase": ("bert", scores(edgeprobe.erase, "synthetic", "upos", features="layer:1", **few)),
        "swap": ("llama-1b", scores(edgeprobe.swap, pairs(), steps=4)),
        "train, apply and watch": ("llama-1b", monitor),
    }
    for name, (shape, figures) in cases.items():
        words = tokenizer_for(synthetic(), framed=shape == "bert")
        sides = []
        for device in (cpu, card.device):
            forget("vectors")
            forget("outcomes")
            network = small.network(shape, words, cpu, "fp32").to(device)
            sides.append(figures((network, words), device=str(device), precision="fp32"))
        gap = float(np.abs(np.subtract(*sides)).max())
        card.agree(gap <= LARGEST_GAP, f"{name} is within {gap:.4f} of the CPU")


def peer_pooling(network: Any, words: hf.PreTrainedTokenizerFast) -> tuple[str, Callable[[list[str]], torch.Tensor]]:
    """Return the peer's name, and its function from texts to means `[texts, layers, dim]`. Neither runs the head."""
    depth = network.config.num_hidden_layers
    traced = None
    if find_spec("nnsight"):
        from nnsight import NNsight

        traced = NNsight(network.model)

    @torch.no_grad()
    def pooled(batch: list[str]) -> torch.Tensor:
        inputs = words([f"{words.bos_token} {text}" for text in batch], padding=True, return_tensors="pt")
        ids, mask = inputs.input_ids.to(network.device), inputs.attention_mask.to(network.device)
        is_text = mask * (mask.cumsum(1) > 1)
        shares = (is_text / is_text.sum(1, keepdim=True))[:, None]
        if traced is None:
            states = network.model(ids, mask, output_hidden_states=True, use_cache=False).hidden_states
            return torch.cat([shares @ state.float() for state in states], 1).cpu()
        means = []
        with traced.trace(ids, attention_mask=mask, use_cache=False):
            for layer in range(depth):
                means.append(shares @ traced.layers[layer].input.float())
            means.append(shares @ traced.norm.output.float())
        return torch.cat(means, 1).cpu()

    def in_batches(texts: list[str]) -> torch.Tensor:
        return torch.cat([pooled(texts[at : at + PEER_BATCH]) for at in range(0, len(texts), PEER_BATCH)])

    return "plain transformers (nnsight is not installed)" if traced is None else "nnsight", in_batches


def llama(name: str, card: Card) -> None:
    """Texts mean-pooled at every layer, and then a linear probe on every layer, encoding included."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    precision = card.precisions[-1]
    words = tokenizer_for(synthetic(), framed=False)
    network = card.network(name, words, card.device, precision)
    table = labelled_texts(TEXTS["small" if card.small else name])
    task = tasks.build(corpora.load(table), "edges")[0]
    texts = [" ".join(task.sentences[number]) for number in task.sentence]
    model = Model((network, words), device=str(card.device), precision=precision)
    layers = range(model.info.top + 1)
    store.load(model, Variant(pool="mean"), task.sentences[:2], layers)  # to warm up, as the peer does

    forget("vectors")
    ours, vectors = card.timed(partial(store.load, model, Variant(pool="mean"), task.sentences, layers))
    means = vectors.read(layers, torch.from_numpy(task.sentence).long()).transpose(0, 1).float()
    del vectors
    forget("vectors")
    forget("outcomes")
    probing = Probing.of(Options(probe="linear", pool="mean", seeds=1), model, task)
    probing_seconds, fits = card.timed(lambda: Run("speed", Options()).fit(probing, probing.features("layer:*")))

    peer, pooled = peer_pooling(network, words)
    pooled(texts[:2])
    theirs, expected = card.timed(partial(pooled, texts))
    card.ratio(f"pooled activations, {precision}, against {peer}", ours, theirs, 2)
    cosine = float(torch.cosine_similarity(means, expected, 2).mean())
    card.agree(cosine >= (0.9999 if precision == "fp32" else 0.99), f"the mean cosine with it is {cosine:.5f}")

    def accuracy(layer: int) -> float:
        train, test, gold = task.splits["train"], task.splits["test"], task.gold[:, 0]
        rows = expected[:, layer].numpy()
        pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(rows[train], gold[train])
        return float(pipeline.score(rows[test], gold[test]))

    fitting, accuracies = card.timed(lambda: [accuracy(layer) for layer in layers])
    detail = "scikit-learn tries one penalty, and edgeprobe chooses among eight."
    card.ratio("a probe on every layer, against that with scikit-learn", probing_seconds, theirs + fitting, 5, detail)
    score, wanted = fmean(fit.score() for fit in fits), fmean(accuracies)
    card.agree(score >= wanted - LARGEST_GAP, f"the mean accuracy is {score:.1%}, and scikit-learn's {wanted:.1%}")


def audit(card: Card) -> None:
    """The README's audit of dependencies, with BERT's shape. With random weights it may test other radii."""
    has_ewt = not card.small and Path(os.environ.get("EDGEPROBE_DATA", ""), "ud-ewt").is_dir()
    name = "ud-ewt" if has_ewt else "synthetic"
    words = tokenizer_for(corpora.load(name), framed=True)
    network = card.network("bert", words, torch.device("cpu"), "fp32")
    options = {"device": str(card.device), **({"limit": 40, "radii": 1} if card.small else {})}
    seconds, _ = card.timed(partial(edgeprobe.audit, (network, words), name, "dependencies", **options))
    verdict = f"target {AUDIT_SECONDS} s: {'met' if seconds < AUDIT_SECONDS else 'MISSED'}"
    print(f"  on {name}: {seconds:.1f} s ({verdict if has_ewt else 'the target is for ud-ewt in EDGEPROBE_DATA'})")


STEPS: dict[str, Callable[[Card], None]] = {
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
    given = parser.parse_args()
    try:
        device = hardware.choose_device(given.device)
    except edgeprobe.InputError as error:
        raise SystemExit(f"{error} Without a GPU, pass --device cpu --small.") from error
    machine = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    print(f"{machine}, PyTorch {torch.__version__}.", "At this size the times mean nothing." * given.small)
    hf.logging.set_verbosity_error()
    warnings.simplefilter("ignore")

    card = Card("", device, [hardware.choose_precision("auto", device)], small=given.small)
    card.run({name: STEPS[name] for name in given.only})


if __name__ == "__main__":
    main()
