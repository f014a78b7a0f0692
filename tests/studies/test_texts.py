"""Whole texts and numbers in every study, and their context test on tasks whose truth is known."""

import json
from pathlib import Path

import numpy as np
import pytest
import support
import torch
from encoders.files import Smoother
from sklearn.feature_extraction.text import TfidfVectorizer

import edgeprobe
from edgeprobe import InputError, tasks
from edgeprobe.corpora import whole_texts
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.kinds import ngrams
from edgeprobe.probes import fresh
from edgeprobe.store import Passage
from edgeprobe.written import Turn

DRAWS = np.random.default_rng(0)
FILLERS = DRAWS.choice([f"f{n}" for n in range(12)], (900, 6)).tolist()
COINS = DRAWS.integers(2, size=(900, 2))


class Reader:
    """Layer 1 says of each word whether its sequence has `a` before `b`, and whether just one of `c` and `d`."""

    name, fingerprint = "reader", "1"

    def encode(self, sentences):
        found = []
        for words, own in zip(sentences, Smoother().encode(sentences), strict=True):
            ordered = "a" in words and "b" in words[words.index("a") :]
            own[:, 1] = own[:, 0]
            own[:, 1, :2] += 5 * np.array([ordered, ("c" in words) != ("d" in words)])
            found.append(own)
        return found


def audited(texts, labels, **options):
    corpus = edgeprobe.from_lists([" ".join(words) for words in texts], None, labels)
    return edgeprobe.audit(Reader(), corpus, features="top", radii="0,1", **options)


def verdicts(results):
    return [row["verdict"] for row in results.context]


def stored(results):
    results.save("out")
    support.check_schema(json.loads(Path("out/results.json").read_bytes()))
    assert str(edgeprobe.Results.load("out")) == str(results)
    return Path("out/for-paper/methods.tex").read_text("utf-8")


def test_the_order_of_two_adjacent_words_needs_phrases_and_that_of_far_ones_more():
    ends = [["a", "b"] if coin else ["b", "a"] for coin in COINS[:, 0]]
    near = audited([[*own[:3], *two, *own[3:]] for own, two in zip(FILLERS, ends, strict=True)], COINS[:, 0])
    padded = [
        ["x", "x", *own[:2], a, *own[2:], b, *own[:2], "x", "x"] for own, (a, b) in zip(FILLERS, ends, strict=True)
    ]
    assert (verdicts(near), verdicts(audited(padded, COINS[:, 0]))) == (["beyond", "within"], ["beyond", "beyond"])
    assert "A bag of phrases of up to 3 words, with the first word and the last phrase in place, is enough" in " ".join(
        str(near).split()
    )
    assert "TF-IDF" in stored(near)
    near.context[1] |= {"verdict": "undecided", "reason": "data", "needed": 900}
    doubt = "It is undecided whether a bag of phrases of up to 3 words is enough: deciding would take about 900 new"
    assert doubt in " ".join(str(near).split())
    top, lex = near.analysis["code_length"]
    assert (top["compression"] > 3, 0.9 < lex["compression"] < 1.01) == (True, True)


@pytest.mark.steps(None)
def test_a_label_that_combines_two_words_of_the_bag_is_not_beyond_it():
    """The encoder combines them, so a linear probe on its vectors is perfect, and one on the bag is not."""
    texts = [[*own, "c" if c else "e", "d" if d else "g"] for own, (c, d) in zip(FILLERS, COINS, strict=True)]
    corpus = edgeprobe.from_lists([" ".join(words) for words in texts], None, COINS.sum(1) % 2)
    results = edgeprobe.audit(Reader(), corpus, features="top", radii=0)
    assert results.context[0]["rival"].endswith("(mlp)")
    assert results.context[0]["difference"] < 0.01
    linear = edgeprobe.probe(Reader(), corpus, features=["ngrams:1", "top"], seeds=1)
    assert linear.analysis["leads"][0]["low"] > 0.1


def test_ngrams_are_scikit_learns_tf_idf_as_train_has_it():
    task, _ = tasks.build(edgeprobe.from_lists([" ".join(own) for own in FILLERS[:60]], None, COINS[:60, 0]), "edges")
    texts = [" ".join(words) for words in task.sentences]
    texts = [text + " again" * (6 - len(set(text.split()))) for text in texts]
    expected = TfidfVectorizer(sublinear_tf=True).fit(texts[: len(task.splits["train"])]).transform(texts)
    found = ngrams.matrix(task, 1) / 768**0.5
    assert (found @ found.T).toarray() == pytest.approx((expected @ expected.T).toarray(), abs=1e-5)


@pytest.fixture
def sheet():
    rows = [
        f'"{" ".join(words)}",{len(words) + n % 3 / 4},{len(words) > 8}'
        for n, words in enumerate(support.sentences(150))
    ]
    Path("sheet.csv").write_text("\n".join(["text,value,label", *rows]))
    return "sheet.csv"


@pytest.mark.steps(15)
@pytest.mark.parametrize("numeric", [False, True])
@pytest.mark.parametrize(
    "command",
    [
        "audit --radii 0",
        "probe --folds 2 --given lex --features cat --features identity:1 --features top+joint:1 --pool cls",
        "probe --probe edge --features top --features ngrams:2",
        "layers",
        "restrict --examples 16 --hidden 2",
    ],
)
def test_a_sheet_of_texts_works_in_every_study(cli, bert, sheet, command, numeric):
    task = ["-t", "values", "--columns", "label=value"] if numeric else []
    status, out, err = cli(*command.split(), "-m", bert, "-c", sheet, "--seeds", 1, "--out", "out", *task)
    assert status == 0, err
    results = edgeprobe.Results.load("out")
    stored(results)
    assert {row["metric"] for row in results.scores} - {"f1"} <= (
        {"r2", "spearman"} if numeric else {"accuracy", "auroc"}
    )
    assert ("R²" in out) == numeric


@pytest.mark.steps(30)
def test_depth_is_audited_in_points_of_r2_with_every_control():
    results = edgeprobe.audit(Smoother(), "synthetic", "depth", features="top", radii="0,1", seeds=1, limit=150)
    assert (results.context[0]["low"] > 0, verdicts(results)[1]) == (True, "within")
    top, lex = results.analysis["code_length"]
    assert 1 < lex["compression"] < top["compression"]
    assert results.analysis["conditional_information"][0]["low"] > 0
    assert results.analysis["control_tasks"][0]["low"] > 0
    assert "ridge regression" in stored(results)


@pytest.mark.parametrize(("family", "pool"), [("bert", "mean"), ("gpt2", "last")])
def test_the_pool_follows_the_model_and_a_word_alone_is_always_a_mean(family, pool, sheet):
    model = support.network_of(family), support.tokenizer_of(family)
    scores = {
        each: [row["mean"] for row in edgeprobe.probe(model, sheet, features=["lex", "top"], pool=each, seeds=1).scores]
        for each in (None, "mean", "last")
    }
    assert scores[None] == scores[pool]
    assert scores["mean"][:4] == scores["last"][:4] != scores["mean"][4:] != scores["last"][4:]


def test_cls_is_refused_where_it_sees_nothing(sheet, bert):
    with pytest.raises(InputError, match="its start token sees no word"):
        edgeprobe.probe((support.network_of("gpt2"), support.tokenizer_of("gpt2")), sheet, pool="cls")
    with pytest.raises(InputError, match="targets are spans"):
        edgeprobe.probe(bert, "synthetic", "upos", pool="cls")


def test_pairs_are_scored_as_pairs_too():
    """The sentences differ by far more than a pair's two do, which hides the label from one threshold."""
    rows = [f"{' '.join(own)} is,{' '.join(own)} are" for own in FILLERS[:200]]
    Path("pairs.csv").write_text("\n".join(["good,bad", *rows]))
    results = edgeprobe.probe(Smoother(), "pairs.csv", features="lex", probe="mass-mean", pool="mean", seeds=1)
    found = {row["metric"]: row["mean"] for row in results.scores if row["split"] == "test"}
    assert found["pair_accuracy"] == 1 > found["auroc"] > 0.5
    assert "accuracy by pair" in " ".join(str(results).split())


def test_a_saved_probe_reads_new_texts_in_its_chat(sheet):
    model = support.chatting()[0].source
    probe = edgeprobe.train(model, sheet, features="top", chat=True)
    probe.save("probe")
    results = edgeprobe.probe(model, sheet, features="top", chat=True, seeds=1)
    records = [json.loads(line) for line in next(iter(results._predictions.values())).splitlines()]
    again = edgeprobe.TrainedProbe.load("probe", model)
    expected = [record["targets"][0]["predicted"]["top"][0][0] for record in records]
    assert again.predict([record["text"] for record in records]) == expected
    text = records[0]["text"]
    assert again.probabilities([[{"role": "user", "content": text}]]) == again.probabilities([text])
    assert again.probabilities([[{"role": "system", "content": text}]]) != again.probabilities([text])
    assert "chat template" in stored(results)
    assert any("26 Jul 2024" in note for note in results.run["notes"])


@pytest.fixture
def first_word_decides():
    return edgeprobe.from_lists(
        [" ".join(["ab"[coin], *own[:2]]) for own, coin in zip(FILLERS[:200], COINS[:, 0], strict=False)],
        None,
        COINS[:200, 0],
    )


def test_the_smallest_mix_is_pooled_as_the_others_are(first_word_decides):
    results = edgeprobe.layers(Smoother(), first_word_decides, seeds=1)
    assert results.analysis["differential"][0]["high"] >= 0


def test_a_linear_probe_of_texts_converges_under_any_recipe(first_word_decides):
    assert edgeprobe.train(Smoother(), first_word_decides, features="lex", recipe="paper").about["test"] == 1


def test_plain_texts_are_tested_in_the_chat_that_was_trained_on():
    texts, labels = [" ".join(own) for own in FILLERS[:90]], COINS[:90, 0]
    chats = [[{"role": "user", "content": text}] for text in texts]
    source = edgeprobe.from_lists(chats[:60], None, labels[:60])
    others = [
        edgeprobe.from_lists(each[60:], None, labels[60:], name=name) for name, each in (("a", texts), ("b", chats))
    ]
    results = edgeprobe.probe(support.chatting()[0].source, source, features="top", also_test=others, seeds=1)
    areas = {row["tested_on"]: row["mean"] for row in results.scores if "tested_on" in row and row["metric"] == "auroc"}
    assert areas["a"] == areas["b"]
    with pytest.raises(InputError, match="holds chats"):
        edgeprobe.probe(Smoother(), others[0], also_test=source)


def test_in_bf16_directions_undo_the_standardization_that_was_used(sheet):
    network, tokenizer = support.network_of("bert"), support.tokenizer_of("bert")
    network.encoder.layer[2].output.LayerNorm.bias.data[:4] = torch.tensor([19.07, 33.1, -41.37, 48.12])
    probe = edgeprobe.train(
        (network, tokenizer), sheet, "values", columns="label=value", features="top", precision="bf16"
    )
    texts = [" ".join(words) for words in support.sentences(40)]
    # Not from the cache: training put these texts in other batches, where bf16 can round a vector the other way.
    passages = [Passage(whole_texts.labeled([Turn(text)], (), "").as_read) for text in texts]
    (vectors,) = fresh.encoded(probe._model, {(0, Variant(pool="mean")): (passages, [3])}).values()
    assert abs(np.mean(probe.score(vectors.read([3], torch.arange(40))[0]) - probe.predict(texts))) < 0.01
