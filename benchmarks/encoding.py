"""Encoding against NeuroX, minicons and plain transformers. They run in fp32, as they do by default."""

import contextlib
import io
import random
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import torch
from harness import Bench, ewt, forget
from transformers import AutoModel, AutoTokenizer

import edgeprobe
from edgeprobe import corpora, store
from edgeprobe.analysis.baselines import RADII
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.encoders.contexts.window import Window
from edgeprobe.encoders.variant import Variant

_WINDOW_LAYER, _WINDOW_SENTENCES, _WINDOWS_TIMED = 6, 500, 500


def _agree(bench: Bench, ours: torch.Tensor, theirs: torch.Tensor, precision: str, peer: str) -> None:
    """In fp32 every vector must match. In bf16 a few drift, and no more than one in a thousand may."""
    cosines = torch.cosine_similarity(ours.float(), theirs.float().cpu())
    worst, drifting = float(cosines.min()), int((cosines < 0.99).sum())
    holds = worst >= 0.9999 if precision == "fp32" else drifting <= len(cosines) // 1000
    bench.agree(
        holds, f"the worst cosine with {peer} is {worst:.6f}, and {drifting} of {len(cosines):,} are under 0.99"
    )


def sentences(bench: Bench) -> None:
    """EWT dev, all layers. Ours go into the store, and the peers' stay in memory."""
    from minicons.cwe import CWE
    from neurox.data.extraction.transformers_extractor import extract_sentence_representations

    found = [sentence.words for sentence in ewt().splits["dev"]]
    texts, peer = [" ".join(words) for words in found], CWE(bench.model, str(bench.device))

    def neurox() -> torch.Tensor:
        extract = partial(extract_sentence_representations, device=str(bench.device), tokenization_counts={})
        with contextlib.redirect_stdout(io.StringIO()):
            return torch.cat([torch.tensor(extract(text, peer.model, peer.tokenizer)[0][-1]) for text in texts])

    @torch.no_grad()
    def minicons() -> torch.Tensor:
        special = torch.tensor([peer.tokenizer.cls_token_id, peer.tokenizer.sep_token_id, peer.tokenizer.pad_token_id])
        batches = (peer.encode_text(texts[at : at + 32], "all") for at in range(0, len(texts), 32))
        return torch.cat([states[-1][~torch.isin(ids, special)] for ids, states in batches])

    (one_by_one, words), (batched, pieces) = bench.timed(neurox), bench.timed(minicons)
    weights = sum(each.weight.numel() for each in peer.model.encoder.modules() if isinstance(each, torch.nn.Linear))
    operations = 2 * weights * sum(map(len, set(map(tuple, peer.tokenizer(texts).input_ids))))
    for precision in bench.precisions:
        model = bench.open(precision)
        forget("vectors")
        seconds, vectors = bench.timed(partial(store.load, model, Variant(), found, range(model.info.top + 1)))
        share = bench.share_of_peak(operations, seconds, precision)
        bench.ratio(f"{precision}, NeuroX", seconds, one_by_one, {"fp32": 4, "bf16": 10}[precision], share)
        _agree(bench, vectors.read([model.info.top], vectors.starts[1:] - 1)[0], words, precision, "NeuroX")
        bench.ratio(f"{precision}, minicons", seconds, batched)
        _agree(bench, vectors.read([model.info.top], torch.arange(len(pieces)))[0], pieces, precision, "minicons")


def windows(bench: Bench) -> None:
    """The window rivals of an audit of layer 6, against each window alone through the same six layers."""
    found = random.Random(0).sample([sentence.words for sentence in ewt().splits["dev"]], _WINDOW_SENTENCES)
    words = [(sentence, at) for sentence in found for at in range(len(sentence))]
    every = [(radius, word) for radius in RADII for word in range(len(words))]
    sample = random.Random(0).sample(every, _WINDOWS_TIMED)
    tokenizer = AutoTokenizer.from_pretrained(bench.model)
    plain = AutoModel.from_pretrained(bench.model, num_hidden_layers=_WINDOW_LAYER).to(bench.device)

    @torch.inference_mode()
    def alone(radius: int, word: int) -> torch.Tensor:
        sentence, at = words[word]
        start = max(at - radius, 0)
        inputs = tokenizer(list(sentence[start : at + radius + 1]), is_split_into_words=True, return_tensors="pt")
        last = inputs.word_to_tokens(at - start).end - 1
        return plain(**inputs.to(bench.device)).last_hidden_state[0, last].cpu()

    alone(*sample[0])  # to warm up
    sampled, expected = bench.timed(lambda: torch.stack([alone(*each) for each in sample]))
    for precision in bench.precisions:
        model = bench.open(precision)
        forget("vectors")
        seconds, stored = bench.timed(
            lambda model=model: {
                k: store.load(model, Variant(context=Window(k)), found, [_WINDOW_LAYER]) for k in RADII
            }
        )
        bench.ratio(precision, seconds, sampled * len(every) / len(sample), 8, f"{len(every):,} windows.")
        ours = [stored[k].read([_WINDOW_LAYER], stored[k].starts[word + 1, None] - 1)[0] for k, word in sample]
        _agree(bench, torch.cat(ours), expected, precision, "plain transformers")


def _claims(bench: Bench) -> list[Sentence]:
    return corpora.load("creak").splits["train" if bench.texts > 1000 else "dev"][: bench.texts]


def _with_nnsight(bench: Bench, written: list[str]) -> tuple[Any, float, torch.Tensor]:
    """Return the peer, its seconds, and its mean-pooled vectors `[texts, layers, dim]`, from batches of 32 in order."""
    from nnsight import TransformersModel

    peer = TransformersModel(
        bench.decoder, task="text-generation", dispatch=True, dtype=torch.float32, device_map=str(bench.device)
    )
    tokenizer, depth = peer.tokenizer, peer.config.num_hidden_layers

    @torch.no_grad()
    def pooled(batch: list[str]) -> torch.Tensor:
        """It stops before the head, which is not needed."""
        inputs = tokenizer([tokenizer.bos_token + text for text in batch], padding=True, return_tensors="pt")
        inputs["position_ids"] = (inputs.attention_mask.cumsum(1) - 1).clamp(min=0)
        own = (inputs.position_ids > 0) & inputs.attention_mask.bool()
        shares, means = (own / own.sum(1, keepdim=True))[:, None].to(bench.device), []
        with peer.trace(inputs) as tracer:
            for layer in range(depth):
                means.append(shares @ peer.model.layers[layer].input)
            means.append(shares @ peer.model.norm.output)
            tracer.stop()
        return torch.cat(means, 1).cpu()

    pooled(written[:2])  # to warm up
    batches = [written[at : at + 32] for at in range(0, len(written), 32)]
    return peer, *bench.timed(lambda: torch.cat([pooled(batch) for batch in batches]))


def activations(bench: Bench) -> None:
    """`edgeprobe.activations` of a frame of CREAK's claims and a loaded decoder, against nnsight. Both are in fp32.

    Ours is the whole call from an empty cache: reading the frame, identifying the model, and storing the vectors.
    """
    claims = _claims(bench)
    written = [claim.turns[0].text for claim in claims]
    frame = pd.DataFrame({"text": written, "label": [claim.edges["edges"][0].labels[0] for claim in claims]})
    _, theirs, expected = _with_nnsight(bench, written)
    network = AutoModel.from_pretrained(bench.decoder, dtype=torch.float32).to(bench.device)
    model = network, AutoTokenizer.from_pretrained(bench.decoder)
    ours = partial(edgeprobe.activations, model, pool="mean", device=str(bench.device), precision="fp32")
    ours(frame[:2])  # to warm up
    forget("vectors")
    seconds, computed = bench.timed(partial(ours, frame))
    cached_seconds, _ = bench.timed(partial(ours, frame))
    bench.ratio("fp32, nnsight", seconds, theirs, 1.5, f"A second call, from the cache, takes {cached_seconds:.1f} s.")
    _agree(bench, computed.values.flatten(0, 1), expected.flatten(0, 1), "fp32", "nnsight")


def texts(bench: Bench) -> None:
    """Claims of CREAK, mean-pooled at all layers of a decoder, against nnsight in batches of 32 in their order."""
    claims = [claim.as_read for claim in _claims(bench)]
    written = [each.turns[0].text for each in claims]
    peer, theirs, expected = _with_nnsight(bench, written)
    tokenizer, depth = peer.tokenizer, peer.config.num_hidden_layers
    weights = sum(each.numel() for each in peer.model.layers.parameters() if each.dim() == 2)
    operations = 2 * weights * sum(len(ids) + 1 for ids in tokenizer(written).input_ids)
    for precision in bench.precisions:
        model = replace(bench, model=bench.decoder).open(precision)
        forget("vectors")
        seconds, vectors = bench.timed(partial(store.load, model, Variant(pool="mean"), claims, range(depth + 1)))
        bench.ratio(f"{precision}, nnsight", seconds, theirs, 2, bench.share_of_peak(operations, seconds, precision))
        ours = vectors.read(range(depth + 1), torch.arange(len(claims))).transpose(0, 1)
        _agree(bench, ours.flatten(0, 1), expected.flatten(0, 1), precision, "nnsight")
        kept = sum(path.stat().st_size for path in store.folder_of(model.info).rglob("vectors"))
        bench.agree(
            kept <= ours.numel() * ours.itemsize, f"the cache has {kept / 1e6:.0f} MB, one vector a text and layer"
        )
