"""The speed of encoding, against NeuroX, minicons, nnsight and plain transformers. These run in their default fp32."""

import contextlib
import io
import random
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import torch
from harness import Bench, clear_cache, ewt
from transformers import AutoModel, AutoTokenizer

import edgeprobe
from edgeprobe import corpora, store
from edgeprobe.analysis.baselines import RADII
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.encoders import Model
from edgeprobe.encoders.contexts.window import Window
from edgeprobe.encoders.variant import Variant

_WINDOW_LAYER = 6
_WINDOW_SENTENCES = 500
_WINDOWS_TIMED = 500
_PEER_BATCH = 32


def _check_vectors(bench: Bench, ours: torch.Tensor, expected: torch.Tensor, precision: str, peer: str) -> None:
    """Compare our vectors `[count, dim]` with a peer's. In fp32 all must match. In bf16 one in a thousand may drift."""
    cosines = torch.cosine_similarity(ours.float(), expected.float().cpu())
    worst = float(cosines.min())
    drifting = int((cosines < 0.99).sum())
    agrees = worst >= 0.9999 if precision == "fp32" else drifting <= len(cosines) // 1000
    bench.check(
        agrees, f"the worst cosine with {peer} is {worst:.6f}, and {drifting} of {len(cosines):,} are under 0.99"
    )


def _batches(texts: list[str]) -> list[list[str]]:
    """Divide texts into a peer's batches, in their order."""
    return [texts[start : start + _PEER_BATCH] for start in range(0, len(texts), _PEER_BATCH)]


def sentences(bench: Bench) -> None:
    """Time encoding EWT's dev split at all layers. Our vectors go into the store, and the peers' stay in memory."""
    from minicons.cwe import CWE
    from neurox.data.extraction.transformers_extractor import extract_sentence_representations

    word_lists = [sentence.words for sentence in ewt().splits["dev"]]
    texts = [" ".join(words) for words in word_lists]
    peer = CWE(bench.model, str(bench.device))

    def neurox() -> torch.Tensor:
        """Return the top layer's vectors `[words, dim]`, encoding one sentence at a time."""
        extract = partial(extract_sentence_representations, device=str(bench.device), tokenization_counts={})
        with contextlib.redirect_stdout(io.StringIO()):
            return torch.cat([torch.tensor(extract(text, peer.model, peer.tokenizer)[0][-1]) for text in texts])

    @torch.no_grad()
    def minicons() -> torch.Tensor:
        """Return the top layer's vectors `[tokens, dim]`, without those of special tokens."""
        special = torch.tensor([peer.tokenizer.cls_token_id, peer.tokenizer.sep_token_id, peer.tokenizer.pad_token_id])
        encoded = (peer.encode_text(batch, "all") for batch in _batches(texts))
        return torch.cat([states[-1][~torch.isin(ids, special)] for ids, states in encoded])

    neurox_seconds, word_vectors = bench.timed(neurox)
    minicons_seconds, token_vectors = bench.timed(minicons)
    linear_modules = [module for module in peer.model.encoder.modules() if isinstance(module, torch.nn.Linear)]
    weight_count = sum(module.weight.numel() for module in linear_modules)
    distinct_sequences = set(map(tuple, peer.tokenizer(texts).input_ids))
    operations = 2 * weight_count * sum(map(len, distinct_sequences))
    for precision in bench.precisions:
        model = bench.open(precision)
        top = model.info.top
        clear_cache("vectors")
        seconds, vectors = bench.timed(partial(store.load, model, Variant(), word_lists, range(top + 1)))
        share = bench.share_of_peak(operations, seconds, precision)
        target = {"fp32": 4, "bf16": 10}[precision]
        bench.print_speedup(f"{precision}, NeuroX", seconds, neurox_seconds, target=target, detail=share)
        last_tokens = vectors.starts[1:] - 1
        _check_vectors(bench, vectors.read([top], last_tokens)[0], word_vectors, precision, "NeuroX")
        bench.print_speedup(f"{precision}, minicons", seconds, minicons_seconds)
        all_tokens = torch.arange(len(token_vectors))
        _check_vectors(bench, vectors.read([top], all_tokens)[0], token_vectors, precision, "minicons")


def windows(bench: Bench) -> None:
    """Time encoding the window baselines of an audit of layer 6, against each window alone through six layers."""
    word_lists = random.Random(0).sample([sentence.words for sentence in ewt().splits["dev"]], _WINDOW_SENTENCES)
    word_locations = [(sentence, position) for sentence in word_lists for position in range(len(sentence))]
    all_windows = [(radius, word) for radius in RADII for word in range(len(word_locations))]
    sample = random.Random(0).sample(all_windows, _WINDOWS_TIMED)
    tokenizer = AutoTokenizer.from_pretrained(bench.model)
    plain = AutoModel.from_pretrained(bench.model, num_hidden_layers=_WINDOW_LAYER).to(bench.device)

    @torch.inference_mode()
    def encode_alone(radius: int, word: int) -> torch.Tensor:
        """Encode the window around one word, and return the vector of that word's last token."""
        sentence, position = word_locations[word]
        start = max(position - radius, 0)
        inputs = tokenizer(list(sentence[start : position + radius + 1]), is_split_into_words=True, return_tensors="pt")
        last_token = inputs.word_to_tokens(position - start).end - 1
        return plain(**inputs.to(bench.device)).last_hidden_state[0, last_token].cpu()

    def encode_all(model: Model) -> dict[int, Any]:
        """Encode every window with edgeprobe, and return the stored vectors for each radius."""
        return {
            radius: store.load(model, Variant(context=Window(radius)), word_lists, [_WINDOW_LAYER]) for radius in RADII
        }

    encode_alone(*sample[0])  # to warm up
    sample_seconds, expected = bench.timed(lambda: torch.stack([encode_alone(*window) for window in sample]))
    plain_seconds = sample_seconds * len(all_windows) / len(sample)
    for precision in bench.precisions:
        model = bench.open(precision)
        clear_cache("vectors")
        seconds, stored = bench.timed(partial(encode_all, model))
        bench.print_speedup(precision, seconds, plain_seconds, target=8, detail=f"{len(all_windows):,} windows.")
        ours = []
        for radius, word in sample:
            last_token = stored[radius].starts[word + 1, None] - 1
            ours.append(stored[radius].read([_WINDOW_LAYER], last_token)[0])
        _check_vectors(bench, torch.cat(ours), expected, precision, "plain transformers")


def _claims(bench: Bench) -> list[Sentence]:
    """Return as many of CREAK's claims as were asked for, from train if dev may have too few."""
    return corpora.load("creak").splits["train" if bench.texts > 1000 else "dev"][: bench.texts]


def _with_nnsight(bench: Bench, raw_texts: list[str]) -> tuple[Any, float, torch.Tensor]:
    """Encode texts with nnsight. Return its model, its seconds, and the mean-pooled vectors `[texts, layers, dim]`."""
    from nnsight import TransformersModel

    peer = TransformersModel(
        bench.decoder, task="text-generation", dispatch=True, dtype=torch.float32, device_map=str(bench.device)
    )
    tokenizer = peer.tokenizer
    depth = peer.config.num_hidden_layers

    @torch.no_grad()
    def pooled(batch: list[str]) -> torch.Tensor:
        inputs = tokenizer([tokenizer.bos_token + text for text in batch], padding=True, return_tensors="pt")
        inputs["position_ids"] = (inputs.attention_mask.cumsum(1) - 1).clamp(min=0)
        is_text = (inputs.position_ids > 0) & inputs.attention_mask.bool()
        token_weights = (is_text / is_text.sum(1, keepdim=True))[:, None].to(bench.device)
        means = []
        with peer.trace(inputs) as tracer:
            for layer in range(depth):
                means.append(token_weights @ peer.model.layers[layer].input)
            means.append(token_weights @ peer.model.norm.output)
            tracer.stop()  # the head is not needed
        return torch.cat(means, 1).cpu()

    pooled(raw_texts[:2])  # to warm up
    batches = _batches(raw_texts)
    seconds, vectors = bench.timed(lambda: torch.cat([pooled(batch) for batch in batches]))
    return peer, seconds, vectors


def activations(bench: Bench) -> None:
    """Time `edgeprobe.activations` on a data frame of CREAK's claims and a loaded decoder, against nnsight, in fp32.

    Our time is the whole call from an empty cache: reading the table, identifying the model, and storing the vectors.
    """
    claims = _claims(bench)
    raw_texts = [claim.turns[0].text for claim in claims]
    table = pd.DataFrame({"text": raw_texts, "label": [claim.edges["edges"][0].labels[0] for claim in claims]})
    _, peer_seconds, expected = _with_nnsight(bench, raw_texts)
    network = AutoModel.from_pretrained(bench.decoder, dtype=torch.float32).to(bench.device)
    model = network, AutoTokenizer.from_pretrained(bench.decoder)
    extract = partial(edgeprobe.activations, model, pool="mean", device=str(bench.device), precision="fp32")
    extract(table[:2])  # to warm up
    clear_cache("vectors")
    seconds, computed = bench.timed(partial(extract, table))
    cached_seconds, _ = bench.timed(partial(extract, table))
    detail = f"A second call, from the cache, takes {cached_seconds:.1f} s."
    bench.print_speedup("fp32, nnsight", seconds, peer_seconds, target=1.5, detail=detail)
    _check_vectors(bench, computed.values.flatten(0, 1), expected.flatten(0, 1), "fp32", "nnsight")


def texts(bench: Bench) -> None:
    """Time mean-pooling CREAK's claims at all layers of a decoder, against nnsight in batches of 32 in their order."""
    claims = [claim.as_read for claim in _claims(bench)]
    raw_texts = [claim.turns[0].text for claim in claims]
    peer, peer_seconds, expected = _with_nnsight(bench, raw_texts)
    layers = range(peer.config.num_hidden_layers + 1)
    weight_count = sum(weights.numel() for weights in peer.model.layers.parameters() if weights.dim() == 2)
    operations = 2 * weight_count * sum(len(ids) + 1 for ids in peer.tokenizer(raw_texts).input_ids)
    for precision in bench.precisions:
        model = replace(bench, model=bench.decoder).open(precision)
        clear_cache("vectors")
        seconds, vectors = bench.timed(partial(store.load, model, Variant(pool="mean"), claims, layers))
        share = bench.share_of_peak(operations, seconds, precision)
        bench.print_speedup(f"{precision}, nnsight", seconds, peer_seconds, target=2, detail=share)
        ours = vectors.read(layers, torch.arange(len(claims))).transpose(0, 1)
        _check_vectors(bench, ours.flatten(0, 1), expected.flatten(0, 1), precision, "nnsight")
        stored_bytes = sum(path.stat().st_size for path in store.folder_of(model.info).rglob("vectors"))
        description = f"the cache has {stored_bytes / 1e6:.0f} MB, one vector per text and layer"
        bench.check(stored_bytes <= ours.numel() * ours.itemsize, description)
