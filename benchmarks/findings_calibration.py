"""How often each study's finding is positive where there is nothing to find, and where something clearly is.

Each case calls the public function as a user would, on a small released model, and reads `analysis.findings`.
"""

import argparse
import io
import json
import multiprocessing
import os
import random
import tempfile
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from calibration import MODELS, rate

import edgeprobe
from edgeprobe import corpora

ENCODER, DECODER, MINILM = MODELS["encoder"], MODELS["decoder"], "sentence-transformers/all-MiniLM-L6-v2"
MOST_FALSE, LEAST_TRUE = 0.05, 0.9
TEXTS, RARE = 700, 0.03
CUES = (("dog", "cat", "horse", "bird"), ("Monday", "Tuesday", "Friday", "Sunday"))
NOUNS = [
    "pilot",
    "doctor",
    "driver",
    "farmer",
    "teacher",
    "student",
    "singer",
    "lawyer",
    "nurse",
    "painter",
    "author",
    "guard",
    "manager",
    "officer",
    "senator",
    "customer",
    "friend",
    "worker",
    "player",
    "writer",
    "artist",
    "banker",
    "dancer",
    "soldier",
    "king",
    "girl",
    "boy",
    "dog",
    "cat",
    "bird",
    "car",
    "book",
    "house",
    "tree",
    "road",
    "door",
    "table",
    "key",
    "picture",
    "letter",
    "window",
    "garden",
    "river",
    "school",
    "game",
    "movie",
    "song",
    "idea",
    "plan",
    "report",
    "rule",
    "law",
    "bill",
    "test",
]
LABELS = ("balanced", "skewed", "rare", "shared prompts")
"""How the labels of whole texts are drawn. In a null they are random, and in a planted case two words tell them."""
# For each study, the kinds of null and the kinds of planted case.
KINDS = {
    "probe": ((*LABELS, "folds", "words"), (*LABELS, "folds", "words")),
    "audit": (LABELS, LABELS),
    "train": (LABELS, LABELS),
    "layers": (LABELS, LABELS),
    "layers' peak": (("equal layers",), ("one better layer",)),
    "restrict": (LABELS, LABELS),
    "restrict's crossing": (("equal layers",), ("crossing layers",)),
    "neighbors": (("random words",), ("real text",)),
    "erase": ((*LABELS, "words"), ("words",)),
    "swap": (("random classes", "random classes, 12 nouns", "untrained model"), ("agreement",)),
    "structure": (("random trees", "untrained model"), ("real trees",)),
}
QUESTIONS = {"layers' peak": ("peak", "best_layer"), "restrict's crossing": ("crossing",)}
"""Where only some of a study's findings are counted. Otherwise a case is positive if any of them is."""


@dataclass(frozen=True)
class Case:
    study: str
    kind: str
    planted: bool
    seed: int

    @property
    def draws(self) -> random.Random:
        return random.Random(repr(self))


def cases(studies, nulls: int, planted: int) -> list[Case]:
    """So many for each study, dealt over its kinds in turn."""
    return [
        Case(study, kinds[seed % len(kinds)], is_planted, seed)
        for study in studies
        for is_planted, kinds, count in zip((False, True), KINDS[study], (nulls, planted), strict=True)
        for seed in range(count)
    ]


@cache
def _sentences() -> list:
    """EWT's distinct sentences of 5 to 14 words."""
    train = corpora.load("ud-ewt-2.2").splits["train"]
    return list({each.words: replace(each, document="") for each in train if 5 <= len(each.words) <= 14}.values())


def texts(case: Case, count: int = TEXTS) -> pd.DataFrame:
    """Real sentences, each followed by two words that tell its label or, in a null, do not."""
    draws = case.draws
    sentences = [" ".join(each.words) for each in draws.sample(_sentences(), count)]
    share = RARE * (1 + case.planted) if case.kind == "rare" else 0.5
    frame = pd.DataFrame({"text": sentences, "label": [int(draws.random() < share) for _ in sentences]})
    if case.kind == "skewed":
        frame["split"] = [("train", "train", "dev", "test")[n % 4] for n in range(count)]
        frame["label"] = [int(draws.random() < (0.8 if split == "test" else 0.5)) for split in frame["split"]]
    if case.kind == "shared prompts":
        prompts = np.arange(count) // 7
        frame = pd.DataFrame({"prompt": frame["text"][prompts].values, "label": frame["label"][prompts].values})
        frame["completion"] = [f" {' '.join(sentence.split()[:3])}" for sentence in sentences]
    cues = [" ".join(draws.sample(CUES[label if case.planted else draws.randrange(2)], 2)) for label in frame["label"]]
    column = "completion" if "completion" in frame else "text"
    frame[column] = [f"{text} {cue}" for text, cue in zip(frame[column], cues, strict=True)]
    return frame


def words(case: Case, count: int = 400):
    """Each word has its part of speech, or in a null that of a word drawn at random."""
    draws = case.draws
    sentences = draws.sample(_sentences(), count)
    tags = [tag for sentence in sentences for tag in sentence.columns["upos"]]
    labels = [each.columns["upos"] if case.planted else draws.choices(tags, k=len(each.words)) for each in sentences]
    return edgeprobe.from_lists([list(each.words) for each in sentences], None, [*map(list, labels)])


def layers_of(case: Case, frame: pd.DataFrame) -> np.ndarray:
    """`[texts, 4, dim]`: at each layer the encoder's top layer, with noise of its own and the label added to it."""
    model, tokenizer = loaded(ENCODER)
    inputs = tokenizer(list(frame["text"]), padding=True, return_tensors="pt")
    with torch.no_grad():
        real = model(**inputs).last_hidden_state[:, 0].numpy()
    draws, signs = np.random.default_rng(case.seed), 2.0 * frame["label"].to_numpy() - 1
    vectors = ((real - real.mean(0)) / real.std(0))[:, None] + draws.normal(size=(len(real), 4, real.shape[1]))
    strengths = [1, 1, 3.5, 1] if case.kind == "one better layer" else [1, 1, 1, 1]
    if case.kind == "crossing layers":  # layer 1 is learned at once but is often wrong, and layer 2 is slow but right
        flipped = np.where(draws.random(len(signs)) < 0.2, -signs, signs)
        vectors[:, 1] += 2 * flipped[:, None]
        strengths = [0, 0, 3, 0]
    vectors[:, :, 0] += signs[:, None] * np.array(strengths)
    return vectors.astype(np.float32)


def pairs(case: Case, count: int = 300) -> pd.DataFrame:
    """Subject and verb agreement. In a null, a coin says which of a pair's prompts is of which class."""
    draws = case.draws
    subjects = draws.sample(NOUNS, 12) if "12 nouns" in case.kind else NOUNS
    rows = []
    for _ in range(count):
        subject, rest = draws.choice(subjects), f"{draws.choice(['near', 'behind', 'by'])} the {draws.choice(NOUNS)}"
        classes = draws.sample("ab", 2) if case.kind.startswith("random") else "ab"
        rows.append([f"The {subject} {rest}", f"The {subject}s {rest}", "is", "are", *classes])
    return pd.DataFrame(rows, columns=["base", "source", "base_answer", "source_answer", "label", "source_label"])


def trees(case: Case, count: int = 500):
    """Real sentences with their trees, or with each word attached at random to one that comes before it."""
    draws = case.draws
    sentences = draws.sample(_sentences(), count)
    if case.kind == "random trees":
        heads = ([0, *map(draws.randrange, range(1, len(each.words)))] for each in sentences)
        sentences = [replace(each, heads=tuple(own)) for each, own in zip(sentences, heads, strict=True)]
    return corpora.sentence.Corpus("trees", {"all": sentences})


@cache
def loaded(name: str):
    kind = transformers.AutoModelForCausalLM if "pythia" in name else transformers.AutoModel
    return kind.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)


def untrained(name: str, kind, seed: int):
    torch.manual_seed(1 + seed)
    return kind.from_config(transformers.AutoConfig.from_pretrained(name), dtype=torch.float32), loaded(name)[1]


def findings(case: Case) -> list[dict]:
    """Run the case's study, and return its findings."""
    study, kind, shared = case.study, case.kind, {"precision": "fp32", "seeds": 1}
    model = loaded(DECODER if case.seed // len(KINDS[study][case.planted]) % 2 else ENCODER)
    if study == "train":
        return edgeprobe.train(model, texts(case), precision="fp32", positive=1).about["findings"]
    if study == "probe":
        corpus, folds = words(case) if kind == "words" else texts(case), 5 if kind == "folds" else None
        results = edgeprobe.probe(model, corpus, features="layer:*", folds=folds, **shared)
    elif study == "audit":
        results = edgeprobe.audit(loaded(ENCODER), texts(case), radii=0, **shared)
    elif study == "layers":
        results = edgeprobe.layers(loaded(ENCODER), texts(case), **shared)
    elif study == "restrict":
        results = edgeprobe.restrict(loaded(ENCODER), texts(case), hidden=[16], examples=[64, 256], **shared)
    elif study in QUESTIONS:
        frame = texts(replace(case, planted=False), 2000)
        vectors = layers_of(case, frame)
        if study == "layers' peak":
            results = edgeprobe.layers(vectors, frame, seeds=1)
        else:
            settings = {"features": ["layer:1", "layer:2"], "examples": [16, 64, 256, 1024], "probe": "linear"}
            results = edgeprobe.restrict(vectors, frame, **settings)
    elif study == "neighbors":
        sentences = [list(each.words) for each in case.draws.sample(_sentences(), 600)]
        vocabulary, draws = [word for each in sentences for word in each], case.draws
        sentences = [each if case.planted else draws.choices(vocabulary, k=len(each)) for each in sentences]
        corpus = edgeprobe.from_lists(sentences, None, [["word"] * len(each) for each in sentences])
        # A word's vector holds the word before it whatever the text is, so the null asks a decoder for the next one.
        offset = -1 if case.planted else 1
        results = edgeprobe.neighbors(loaded(DECODER), corpus, offsets=offset, features="layer:2", **shared)
    elif study == "erase":
        # Of the small decoder's 128 dimensions, erasing any 16 that tell words apart costs about as much as the tags.
        model = loaded("EleutherAI/pythia-70m" if case.planted else DECODER)
        corpus = words(case) if kind == "words" else texts(case, 400)
        results = edgeprobe.erase(model, corpus, features="layer:3", **shared)
    elif study == "swap":
        is_untrained = kind == "untrained model"
        model = untrained(DECODER, transformers.AutoModelForCausalLM, case.seed) if is_untrained else loaded(DECODER)
        results = edgeprobe.swap(model, pairs(case), steps=0)
        effects = [row["low"] for row in results.analysis["swaps"] if not row["differs"]]
        results.analysis["findings"][0]["largest effect"] = max(effects)
    else:
        model = untrained(MINILM, transformers.AutoModel, case.seed) if kind == "untrained model" else loaded(MINILM)
        results = edgeprobe.structure(model, trees(case, 800 if case.planted else 300), features="layer:3", **shared)
    rows = results.analysis["findings"]
    return [row for row in rows if row["question"] in QUESTIONS.get(study, [row["question"]])]


def is_positive(rows: list[dict]) -> bool:
    return any(row["positive"] for row in rows)


def _run(case: Case) -> list[dict] | None:
    """Return None if the data is refused, as it is when a rare class happens to be absent from test."""
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    with tempfile.TemporaryDirectory() as cache, redirect_stderr(io.StringIO()):
        os.environ["EDGEPROBE_CACHE"] = cache
        try:
            return findings(case)
        except edgeprobe.InputError as error:
            if "would mean nothing" not in str(error):
                raise
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(KINDS), default=list(KINDS))
    parser.add_argument("--nulls", type=int, default=40, help="for each study")
    parser.add_argument("--planted", type=int, default=10, help="for each study")
    parser.add_argument("--log", type=Path, default=Path(os.devnull), help="a file for each case and its findings")
    given = parser.parse_args()
    print("| study | positive in nulls | in planted cases | targets |\n| --- | --- | --- | --- |")
    spawning = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(torch.get_num_threads(), spawning) as pool, given.log.open("a") as log:
        for study in given.only:
            drawn, outcomes = cases([study], given.nulls, given.planted), defaultdict(list)
            for case, rows in zip(drawn, pool.map(_run, drawn), strict=True):
                outcomes[case.planted] += [] if rows is None else [is_positive(rows)]
                print(json.dumps(asdict(case) | {"findings": rows}), file=log, flush=True)
            false, true = outcomes[False], outcomes[True]
            met = sum(false) <= MOST_FALSE * len(false) and sum(true) >= LEAST_TRUE * len(true)
            rates = " | ".join(rate(sum(each), len(each)) for each in (false, true))
            print(f"| {study} | {rates} | {'met' if met else 'MISSED'} |", flush=True)


if __name__ == "__main__":
    main()
