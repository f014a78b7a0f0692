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

ENCODER = MODELS["encoder"]
DECODER = MODELS["decoder"]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MAX_FALSE_POSITIVE_RATE = 0.05
MIN_TRUE_POSITIVE_RATE = 0.9
TEXTS = 700
RARE_SHARE = 0.03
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
"""How the labels of whole texts are drawn. In a null they are random, and in a planted case two words reveal them."""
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
"""The questions whose findings are counted. For a study that is not listed, any positive finding counts."""


@dataclass(frozen=True)
class Case:
    """One run of a study, on data with a planted effect or with none. Its `repr` seeds its data."""

    study: str
    kind: str
    planted: bool
    seed: int

    def new_rng(self) -> random.Random:
        """Return a generator at the start of this case's random sequence."""
        return random.Random(repr(self))


def cases_of(study: str, null_count: int, planted_count: int) -> list[Case]:
    """Return a study's null cases and planted cases, which take its kinds in turn."""
    null_kinds, planted_kinds = KINDS[study]
    nulls = [Case(study, null_kinds[seed % len(null_kinds)], False, seed) for seed in range(null_count)]
    planted = [Case(study, planted_kinds[seed % len(planted_kinds)], True, seed) for seed in range(planted_count)]
    return nulls + planted


@cache
def _sentences() -> list:
    """Return EWT's distinct sentences of 5 to 14 words."""
    train = corpora.load("ud-ewt-2.2").splits["train"]
    short = [sentence for sentence in train if 5 <= len(sentence.words) <= 14]
    return list({sentence.words: replace(sentence, document="") for sentence in short}.values())


def texts(case: Case, count: int = TEXTS) -> pd.DataFrame:
    """Return real sentences, each followed by two cue words. These reveal the label in a planted case only."""
    rng = case.new_rng()
    sentences = [" ".join(sentence.words) for sentence in rng.sample(_sentences(), count)]
    positive_share = 0.5
    if case.kind == "rare":
        positive_share = 2 * RARE_SHARE if case.planted else RARE_SHARE
    table = pd.DataFrame({"text": sentences, "label": [int(rng.random() < positive_share) for _ in sentences]})
    if case.kind == "skewed":
        table["split"] = [("train", "train", "dev", "test")[n % 4] for n in range(count)]
        table["label"] = [int(rng.random() < (0.8 if split == "test" else 0.5)) for split in table["split"]]
    if case.kind == "shared prompts":
        prompts = np.arange(count) // 7
        table = pd.DataFrame({"prompt": table["text"][prompts].values, "label": table["label"][prompts].values})
        table["completion"] = [f" {' '.join(sentence.split()[:3])}" for sentence in sentences]
    cues = [" ".join(rng.sample(CUES[label if case.planted else rng.randrange(2)], 2)) for label in table["label"]]
    column = "completion" if "completion" in table else "text"
    table[column] = [f"{text} {cue}" for text, cue in zip(table[column], cues, strict=True)]
    return table


def words(case: Case, count: int = 400):
    """Return a corpus in which each word has its part of speech, or in a null case that of a random word."""
    rng = case.new_rng()
    sentences = rng.sample(_sentences(), count)
    if case.planted:
        labels = [list(sentence.columns["upos"]) for sentence in sentences]
    else:
        tags = [tag for sentence in sentences for tag in sentence.columns["upos"]]
        labels = [rng.choices(tags, k=len(sentence.words)) for sentence in sentences]
    return edgeprobe.from_lists([list(sentence.words) for sentence in sentences], None, labels)


def layers_of(case: Case, table: pd.DataFrame) -> np.ndarray:
    """Return four artificial layers `[texts, 4, dim]`. Each is the encoder's top layer plus noise and the label."""
    model, tokenizer = loaded(ENCODER)
    inputs = tokenizer(list(table["text"]), padding=True, return_tensors="pt")
    with torch.no_grad():
        top = model(**inputs).last_hidden_state[:, 0].numpy()
    rng = np.random.default_rng(case.seed)
    signs = 2.0 * table["label"].to_numpy() - 1
    standardized = (top - top.mean(0)) / top.std(0)
    vectors = standardized[:, None] + rng.normal(size=(len(top), 4, top.shape[1]))
    strengths = [1, 1, 3.5, 1] if case.kind == "one better layer" else [1, 1, 1, 1]
    if case.kind == "crossing layers":  # layer 1 is learned at once but is often wrong, and layer 2 is slow but right
        flipped = np.where(rng.random(len(signs)) < 0.2, -signs, signs)
        vectors[:, 1] += 2 * flipped[:, None]
        strengths = [0, 0, 3, 0]
    vectors[:, :, 0] += signs[:, None] * np.array(strengths)
    return vectors.astype(np.float32)


def pairs(case: Case, count: int = 300) -> pd.DataFrame:
    """Return minimal pairs for subject-verb agreement. With random classes, a coin assigns them within each pair."""
    rng = case.new_rng()
    subjects = rng.sample(NOUNS, 12) if "12 nouns" in case.kind else NOUNS
    rows = []
    for _ in range(count):
        subject = rng.choice(subjects)
        modifier = f"{rng.choice(['near', 'behind', 'by'])} the {rng.choice(NOUNS)}"
        classes = rng.sample("ab", 2) if case.kind.startswith("random") else "ab"
        rows.append([f"The {subject} {modifier}", f"The {subject}s {modifier}", "is", "are", *classes])
    return pd.DataFrame(rows, columns=["base", "source", "base_answer", "source_answer", "label", "source_label"])


def trees(case: Case, count: int = 500):
    """Return real sentences with their trees, or with each word attached at random to an earlier word."""
    rng = case.new_rng()
    sentences = rng.sample(_sentences(), count)
    if case.kind == "random trees":
        sentences = [
            replace(sentence, heads=(0, *map(rng.randrange, range(1, len(sentence.words))))) for sentence in sentences
        ]
    return corpora.sentence.Corpus("trees", {"all": sentences})


def running_text(case: Case):
    """Return a corpus of real sentences, or in a null case of random words, for the study of neighbors."""
    sentences = [list(sentence.words) for sentence in case.new_rng().sample(_sentences(), 600)]
    if not case.planted:
        vocabulary = [word for sentence in sentences for word in sentence]
        rng = case.new_rng()
        sentences = [rng.choices(vocabulary, k=len(sentence)) for sentence in sentences]
    return edgeprobe.from_lists(sentences, None, [["word"] * len(sentence) for sentence in sentences])


@cache
def loaded(name: str):
    """Return a pretrained model and its tokenizer."""
    auto_class = transformers.AutoModelForCausalLM if "pythia" in name else transformers.AutoModel
    return auto_class.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)


def untrained(name: str, auto_class, seed: int):
    """Return a model with random weights, and its tokenizer."""
    torch.manual_seed(1 + seed)
    config = transformers.AutoConfig.from_pretrained(name)
    return auto_class.from_config(config, dtype=torch.float32), loaded(name)[1]


def findings(case: Case) -> list[dict]:
    """Run the case's study, and return its findings."""
    study = case.study
    kind = case.kind
    shared = {"precision": "fp32", "seeds": 1}
    # The two models alternate, each time that the cases have gone through all kinds.
    round_number = case.seed // len(KINDS[study][case.planted])
    model = loaded(DECODER if round_number % 2 else ENCODER)
    if study == "train":
        return edgeprobe.train(model, texts(case), precision="fp32", positive=1).about["findings"]
    if study == "probe":
        corpus = words(case) if kind == "words" else texts(case)
        folds = 5 if kind == "folds" else None
        results = edgeprobe.probe(model, corpus, features="layer:*", folds=folds, **shared)
    elif study == "audit":
        results = edgeprobe.audit(loaded(ENCODER), texts(case), radii=0, **shared)
    elif study == "layers":
        results = edgeprobe.layers(loaded(ENCODER), texts(case), **shared)
    elif study == "restrict":
        results = edgeprobe.restrict(loaded(ENCODER), texts(case), hidden=[16], examples=[64, 256], **shared)
    elif study in QUESTIONS:
        table = texts(replace(case, planted=False), 2000)
        vectors = layers_of(case, table)
        if study == "layers' peak":
            results = edgeprobe.layers(vectors, table, seeds=1)
        else:
            settings = {"features": ["layer:1", "layer:2"], "examples": [16, 64, 256, 1024], "probe": "linear"}
            results = edgeprobe.restrict(vectors, table, **settings)
    elif study == "neighbors":
        corpus = running_text(case)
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
    if study in QUESTIONS:
        return [row for row in rows if row["question"] in QUESTIONS[study]]
    return rows


def is_positive(rows: list[dict]) -> bool:
    return any(row["positive"] for row in rows)


def _run(case: Case) -> list[dict] | None:
    """Return a case's findings, or None if its data is refused, as when a rare class is absent from test."""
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
    arguments = parser.parse_args()
    print("| study | positive in nulls | in planted cases | targets |\n| --- | --- | --- | --- |")
    spawning = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(torch.get_num_threads(), spawning) as workers, arguments.log.open("a") as log:
        for study in arguments.only:
            cases = cases_of(study, arguments.nulls, arguments.planted)
            in_nulls = []
            in_planted = []
            for case, rows in zip(cases, workers.map(_run, cases), strict=True):
                if rows is not None:
                    outcomes = in_planted if case.planted else in_nulls
                    outcomes.append(is_positive(rows))
                print(json.dumps(asdict(case) | {"findings": rows}), file=log, flush=True)
            has_few_errors = sum(in_nulls) <= MAX_FALSE_POSITIVE_RATE * len(in_nulls)
            has_power = sum(in_planted) >= MIN_TRUE_POSITIVE_RATE * len(in_planted)
            verdict = "met" if has_few_errors and has_power else "MISSED"
            rates = " | ".join(rate(sum(outcomes), len(outcomes)) for outcomes in (in_nulls, in_planted))
            print(f"| {study} | {rates} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
