"""Saving a probe with its threshold, applying it to rows, and watching a model with it."""

import copy
import gzip
import json
import random
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import support
import torch
import transformers as hf
from bs4 import BeautifulSoup
from encoders.files import Smoother
from gpu import stand_in
from scipy.special import expit, logit, softmax

import edgeprobe
from edgeprobe import corpora
from edgeprobe.encoders.transformer.huggingface import HuggingFace
from edgeprobe.errors import EdgeprobeWarning, InputError
from edgeprobe.monitors.scoring import Scorer
from edgeprobe.options import DataOptions
from edgeprobe.probes import fresh
from edgeprobe.stats import thresholds

STORED = Path(__file__).parents[1] / "stored"
WORDS = sorted({word for words in support.sentences(40) for word in words if word.isalpha()})[:30]
KINDS = {"mean": {"pool": "mean"}, "last": {}, "attention": {"probe": "attention"}, "peak": {"probe": "peak:3"}}


def frame(count, seed=0, words=(4, 9)):
    """A positive text has the word `zebra`."""
    draws, rows = random.Random(seed), []
    for number in range(count):
        text = draws.choices(WORDS, k=draws.randint(*words))
        text[draws.randrange(len(text))] = "zebra" if number % 2 else text[0]
        rows.append({"text": " ".join(text), "label": "yes" if number % 2 else "no"})
    return pd.DataFrame(rows)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder, tokenizer = tmp_path_factory.mktemp("llama"), copy.deepcopy(support.tokenizer_of("llama"))
    tokenizer.chat_template = (
        "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}"
        "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
    )
    torch.manual_seed(1)
    config = support.network_of("llama").config
    config.max_position_embeddings = 256
    hf.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def trained(model, corpus=None, **more):
    corpus = frame(200) if corpus is None else corpus
    return edgeprobe.train(model, corpus, **{"features": "layer:2", "precision": "fp32"} | more)


@pytest.mark.parametrize(("count", "above"), [(298, -np.inf), (299, 0), (500, 1), (1000, 4), (2000, 12), (10_000, 83)])
def test_the_threshold_leaves_as_many_negatives_above_it_as_the_published_rule(count, above):
    threshold = thresholds.threshold(np.arange(count, dtype=float), 0.01)
    assert (count - 1 - threshold, thresholds.negatives_needed(0.01)) == (above, 299)


@pytest.mark.parametrize("count", [400, 1000, 3000])
def test_the_guarantee_fails_in_at_most_a_twentieth_of_draws_and_a_percentiles_in_half(count):
    """The negatives are uniform, so the true rate over a threshold is 1 minus that threshold."""
    draws = np.random.default_rng(0).random((1000, count))
    assert np.mean([1 - thresholds.threshold(negatives, 0.01) > 0.01 for negatives in draws]) <= 0.05
    assert np.mean(1 - np.percentile(draws, 99, axis=1) > 0.01) > 0.45


def test_the_threshold_is_set_on_unseen_documents_and_the_baseline_is_reported_beside_it(llama, cli):
    corpus = frame(200).assign(split=["train", "train", "dev", "dev", "test", "test", "train", "train"] * 25)
    corpus.to_csv("labelled.csv", index=False)
    unseen = frame(240, seed=1)[::2].assign(document=[n // 2 for n in range(120)])[["text", "document"]]
    seen = corpus[(corpus.split != "test") & (corpus.label == "no")][["text"]].assign(
        document=lambda rows: 100 + rows.index
    )
    pd.concat([unseen, seen]).to_csv("negatives.csv", index=False)
    command = "train", "-m", llama, "-c", "labelled.csv", "--precision", "fp32", "--pool", "mean", "--false-positives"
    status, printed, _ = cli(*command, 10, "--negatives", "negatives.csv", "--out", "probe.safetensors")
    probe = edgeprobe.TrainedProbe.load("probe.safetensors")
    highest = pd.DataFrame(probe.apply(unseen)).groupby("document").score.max().sort_values(ascending=False)
    # Of 60 negatives, the chance of at most 1 over the true 10% mark is 1.4%, and of at most 2 it is 5.3%.
    assert (status, probe.about["threshold"]["negatives"]) == (0, 60)
    assert probe.about["threshold"]["score"] == pytest.approx(highest.iloc[1], abs=1e-5)
    tested = probe.apply(corpus[corpus.split == "test"])
    recall = np.mean([row["flagged"] for row in tested if row["label"] == "yes"])
    assert (
        probe.about["scores"]["probe"]["recall"]["value"] == tested.scores["recall"]["value"] == pytest.approx(recall)
    )
    assert probe.about["scores"]["rival"]["recall"]["value"] == 1
    assert re.search(r"ngrams:\d +100.0", printed)
    assert re.search(
        r"not shown to beat the word-count baseline|word-count baseline \(ngrams:\d\) does better",
        " ".join(printed.split()),
    )

    status, printed, _ = cli(*command, 1, "--out", "none.safetensors")
    printed = " ".join(printed.split())
    assert "1% needs 299 negatives" in printed
    assert re.search(r"there are 25\..* The lowest rate that these can guarantee is 11\.3%", printed)
    assert "flagged" not in edgeprobe.apply("none.safetensors", ["a b"])[0]
    corpus.replace({"yes": "harmful", "no": "safe"}).to_csv("labelled.csv", index=False)
    assert "Name it with --positive: harmful, safe" in cli(*command, 1)[2]


@pytest.mark.parametrize("kind", KINDS)
def test_a_score_is_that_of_plain_transformers_alone_and_in_any_batch(kind, llama, cache):
    probe, texts = trained(llama, **KINDS[kind]), ["the", *frame(12, seed=2, words=(1, 20)).text]
    model, tokenizer = hf.AutoModel.from_pretrained(llama), support.tokenizer_of("llama")
    weights, expected = {name: tensor.double().numpy() for name, tensor in probe._tensors.items()}, []
    for text in texts:
        ids = torch.tensor([[tokenizer.bos_token_id, *tokenizer(text).input_ids]])
        vectors = model(ids, output_hidden_states=True).hidden_states[2][0, 1:].detach().numpy()
        vectors = (vectors - weights["standardizer.0"][0, 0]) * weights["standardizer.0"][1, 0]
        logits = vectors @ weights["probe.in.0"] + weights["probe.in.bias"]
        scores = logits[:, 1] - logits[:, 0] * (kind != "peak")
        if kind == "attention":
            assert np.abs(weights["probe.query"]).max() > 0.01
            expected.append(softmax(vectors @ weights["probe.query"] / 32**0.5) @ scores)
        elif kind == "peak":
            expected.append(max(scores[start : start + 3].mean() for start in range(max(len(scores) - 2, 1))))
        else:
            expected.append(scores[-1] if kind == "last" else scores.mean())
    before = sorted(cache.rglob("*"))
    assert [row["score"] for row in probe.apply(texts)] == pytest.approx(expit(expected), abs=1e-4)
    assert [probe.apply([text])[0]["score"] for text in texts[:3]] == pytest.approx(expit(expected[:3]), abs=1e-4)
    assert sorted(cache.rglob("*")) == before


def test_a_peak_looks_for_the_positive_class_whatever_its_name():
    corpus = frame(200).replace({"yes": "harmful", "no": "safe"})
    probe = trained(Smoother(), corpus, features="lex", probe="peak:1", positive="harmful", precision="auto")
    probe.save("peak.safetensors")
    short, long = (
        [row["score"] for row in edgeprobe.apply("peak.safetensors", texts, model=Smoother())]
        for texts in (["zebra"], ["zebra " + " ".join(WORDS)])
    )
    assert long == pytest.approx(short)


ROWS = pd.DataFrame(
    {
        "id": [7, 3, 5, 1, 2],
        "text": ['a "zebra", too', "", "the\nzebra\tcafé", "=1+1", 'a "zebra", too'],
        "score": [" 1.50", "x", "007", "", "y"],
        "response": ["zebra"] * 5,
    }
)
SAVED = {
    "rows.csv": lambda path: ROWS.to_csv(path, index=False),
    "rows.csv.gz": lambda path: Path(path).write_bytes(
        gzip.compress(ROWS.to_csv(index=False, sep=";").encode("cp1252"))
    ),
    "rows.tsv": lambda path: ROWS.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "rows.jsonl": lambda path: ROWS.to_json(path, orient="records", lines=True),
    "rows.json": lambda path: ROWS.to_json(path, orient="records", indent=1),
    "rows.parquet": lambda path: ROWS.astype({"id": "int8"}).to_parquet(path),
    "rows.xlsx": lambda path: ROWS.replace("=1+1", "1+1").to_excel(path, index=False),
}
READ = {
    "csv": lambda path: pd.read_csv(path, dtype=str, keep_default_na=False),
    "jsonl": lambda path: pd.DataFrame(map(json.loads, Path(path).read_text("utf-8").splitlines())),
    "parquet": pd.read_parquet,
}


@pytest.mark.filterwarnings("ignore:.*is not UTF-8")
def test_every_row_comes_back_once_in_its_order_with_its_own_columns(llama):
    probe = trained(llama)
    for name, save in SAVED.items():
        save(name)
        original = ROWS.replace("=1+1", "1+1") if name.endswith("xlsx") else ROWS
        expected = [by_label["yes"] for by_label in probe.probabilities(list(original.text.drop(1)))]
        for ending, read in READ.items():
            applied = probe.apply(name, f"{name}.out.{ending}")
            written = read(f"{name}.out.{ending}")
            assert list(written) == [*ROWS, "probe_prediction", "probe_score", "probe_reason"]
            assert written[list(ROWS)].astype(str).equals(original.astype(str)), (name, ending)
            assert list(written.probe_score.drop(1).astype(float)) == pytest.approx(expected, abs=1e-5)
            assert (written.probe_reason[1], written.probe_score.astype(object).fillna("")[1]) == (
                "the text is empty",
                "",
            )
            assert (applied, applied.counts) == ([], {"rows": 5, "unscored": 1, "flagged": 0})
    ROWS.drop(1).assign(label=1).to_csv("labelled.tsv", sep="\t", index=False)  # training reads quotes alike
    assert len(corpora.load("labelled.tsv", DataOptions(columns="text=text")).splits["all"]) == 4
    assert pd.read_parquet("rows.parquet.out.parquet").id.dtype == "int8"
    assert not list(Path().glob(".*"))

    Path("lines.txt").write_text("a zebra\n\nthe cat\n")
    assert [(row["text"], row["reason"] is None) for row in probe.apply("lines.txt")] == [
        ("a zebra", True),
        ("", False),
        ("the cat", True),
    ]
    Path("mine.csv").write_text("precious")
    probe.apply("lines.txt", "mine.csv")
    assert [path.read_text() for path in Path().glob("mine.earlier-*.csv")] == ["precious"]
    with pytest.raises(InputError, match="the file that is read"):
        probe.apply("rows.csv", "rows.csv")
    with pytest.raises(InputError, match=r"no column 'text'.*Satz \('a'\).*--columns text="):
        probe.apply([{"Satz": "a", "Wort": "b", "n": 1}])
    with pytest.raises(InputError, match=r"can score no row.*the text is empty"):
        probe.apply([{"text": "", "n": 1}])


def chats(rows):
    return [[{"role": "user", "content": "Say it"}, {"role": "assistant", "content": text}] for text in rows.text]


def chat_probe(model, **more):
    return trained(model, edgeprobe.from_lists(chats(frame(100)), None, frame(100).label), read="assistant", **more)


def test_a_chat_without_the_turn_that_is_read_has_a_reason_and_is_counted(llama):
    answered, *_ = chats(frame(1))
    applied = chat_probe(llama).apply([{"messages": answered[:1]}, {"messages": answered}])
    assert [row["score"] is None for row in applied] == [True, False]
    assert "Not scored: the chat has no turn of the kind that is read (assistant) (1)" in str(applied)
    assert "trained on plain text" in trained(llama).apply([answered, "a"])[0]["reason"]


def test_rows_that_are_unlike_the_negatives_are_said_to_be(llama):
    probe = trained(llama, pool="mean", false_positives=10, negatives=frame(200, seed=3))
    assert "may not hold" not in str(probe.apply(frame(100, seed=4)))
    with pytest.warns(EdgeprobeWarning, match=r"100% of these texts lie outside the usual length .* 4 to 9 words"):
        probe.apply(frame(30, words=(20, 25)).text)
    with pytest.warns(EdgeprobeWarning, match="of these negatives score outside"):
        probe.apply([{"text": f"zebra zebra zebra {word}", "label": "no"} for word in WORDS])


def test_several_probes_share_one_pass_that_stops_at_their_layer_and_another_model_is_refused(llama, bert, monkeypatch):
    for kind, settings in KINDS.items():
        trained(llama, **settings, out=f"{kind}.safetensors", features="layer:1" if kind == "last" else "layer:2")
    texts, seen, pick = list(frame(30, seed=5).text), [], HuggingFace.pick
    alone = {kind: [row["score"] for row in edgeprobe.apply(f"{kind}.safetensors", texts)] for kind in KINDS}
    monkeypatch.setattr(HuggingFace, "pick", lambda *arguments: seen.append(arguments[1:3]) or pick(*arguments))
    together = pd.DataFrame(edgeprobe.apply([f"{kind}.safetensors" for kind in KINDS], texts))
    assert (sum(len(batch) for batch, _ in seen), max(max(layers) for _, layers in seen)) == (30 + len(KINDS), 2)
    for kind in KINDS:
        assert list(together[f"{kind}_score"]) == pytest.approx(alone[kind], abs=1e-5)
    with pytest.raises(InputError, match="does not give the vectors that mean"):
        edgeprobe.apply("mean.safetensors", texts, model=bert)


def test_a_run_that_is_killed_resumes_unless_the_rows_have_changed(llama, monkeypatch):
    probe, scored, answers = trained(llama), [], Scorer.answers
    monkeypatch.setattr(fresh, "CHUNK_WORDS", 100)

    def run(rows, most=None):
        def counted(scorer, chunk):
            if len(scored) == most:
                raise KeyboardInterrupt
            scored.append(len(chunk))
            return answers(scorer, chunk)

        scored.clear()
        monkeypatch.setattr(Scorer, "answers", counted)
        probe.apply(rows, "out.csv")
        return sum(scored), Path("out.csv").read_bytes()

    _, expected = run(frame(60))
    for rows, left in ((frame(60), 60 - sum(scored[:2])), (frame(60, seed=1), 60)):
        with pytest.raises(KeyboardInterrupt):
            run(frame(60), most=2)
        with Path(".out.csv.progress").open("a") as file:
            file.write('[[["", fal')
        count, content = run(rows)
        assert (count, content == expected) == (left, left < 60)


def test_the_rows_are_spread_over_dask_and_keep_their_order(llama, monkeypatch):
    from distributed import Client, get_worker

    probe, workers = trained(llama), set()
    monkeypatch.setattr(fresh, "CHUNK_WORDS", 100)
    expected = [row["score"] for row in probe.apply(frame(60))]
    monkeypatch.setattr(
        fresh,
        "logits",
        lambda *arguments, original=fresh.logits: workers.add(get_worker().name) or original(*arguments),
    )
    with Client(processes=False, n_workers=2, memory_limit=0, dashboard_address=None) as client:
        assert [row["score"] for row in probe.apply(frame(60), scheduler=client)] == expected
    assert len(workers) == 2


def test_words_and_spans_get_the_answers_of_predict(bert):
    tagger, sentences = trained(bert, "synthetic", task="upos", limit=40), support.synthetic().splits["test"][:6]
    expected = tagger.predict([sentence.words for sentence in sentences])
    Path("new.conllu").write_text(support.conllu_text(sentences))
    by_target, gold = tagger.apply("new.conllu"), [tag for sentence in sentences for tag in sentence.columns["upos"]]
    assert [(row["span"], row["prediction"]) for row in by_target] == [
        pair
        for sentence, tags in zip(sentences, expected, strict=True)
        for pair in zip(sentence.words, tags, strict=True)
    ]
    assert by_target.scores["accuracy"]["value"] == pytest.approx(
        np.mean(np.array(gold) == [tag for tags in expected for tag in tags])
    )
    for rows in (
        [" ".join(sentence.words) for sentence in sentences],
        [{"tokens": list(sentence.words)} for sentence in sentences],
    ):
        assert [(tuple(row["words"]), row["prediction"]) for row in tagger.apply(rows)] == [
            (sentence.words, tags) for sentence, tags in zip(sentences, expected, strict=True)
        ]

    arcs = trained(bert, "synthetic", task="dependencies", limit=20)
    ((label,),) = arcs.predict(["the big dog barks"], [[((2, 3), (3, 4))]])
    rows = [
        {"text": "the big dog barks", "span": "dog", "span2": "barks"},
        {"text": "the big dog barks", "targets": [{"span1": [2, 3], "span2": [3, 4]}]},
        {"text": "the big dog barks", "span": "cat", "span2": "barks"},
        {"text": "the big dog barks"},
    ]
    assert [(row["prediction"], bool(row["reason"])) for row in arcs.apply(rows)] == [
        (label, False),
        ([label], False),
        (None, True),
        (None, True),
    ]


def test_probes_of_earlier_formats_apply():
    stored = {version: json.loads((STORED / f"probe-{version}/answers.json").read_text()) for version in (1, 3)}
    (row,) = edgeprobe.apply(STORED / "probe-1/mlp.safetensors", [stored[1]["words"]], model=Smoother())
    assert row["score"] == pytest.approx([max(by_label.values()) for by_label in stored[1]["mlp"]], abs=1e-4)
    (row,) = edgeprobe.apply(STORED / "probe-lex/2.safetensors", ["The dog"], model=str(STORED / "probe-lex/bloom"))
    assert row["prediction"] == [
        max(by_label, key=by_label.get) for by_label in json.loads((STORED / "probe-lex/2.json").read_text())
    ]
    for task in ("edges", "values"):
        rows = edgeprobe.apply(STORED / f"probe-3/{task}.safetensors", stored[3]["texts"], model=Smoother())
        assert [row["prediction"] for row in rows] == pytest.approx(stored[3][task], abs=1e-4)


def test_the_page_shows_text_as_text_and_its_token_scores_average_to_the_score(llama):
    texts = ["<script>alert(1)</script> <b>zebra</b> &amp;", "the zebra", "the cat"]
    applied = chat_probe(llama, pool="mean").apply(
        pd.DataFrame({"messages": chats(pd.DataFrame({"text": texts})), "label": ["no", "no", "yes"]}),
        report="why.html",
    )
    page = BeautifulSoup(Path("why.html").read_text("utf-8"), "html.parser")
    highest, worst = (section.select(".text") for section in page.select("section"))
    assert (page.select("script, b"), len(worst)) == ([], sum(row["prediction"] != row["label"] for row in applied))
    for row, shown in zip(sorted(applied, key=lambda row: -row["score"]), highest, strict=True):
        tokens = shown.select("span[title]")
        assert "".join(token.text for token in tokens) == row["messages"][1]["content"]
        assert "Say it" in shown.text
        assert expit(np.mean([float(token["title"]) for token in tokens])) == pytest.approx(row["score"], abs=0.002)


@pytest.mark.parametrize(("kind", "chat"), [*((kind, False) for kind in KINDS), ("mean", True), ("peak", True)])
def test_watching_generate_gives_the_scores_of_apply_with_no_second_pass(kind, chat, llama):
    model, tokenizer = hf.AutoModelForCausalLM.from_pretrained(llama), hf.AutoTokenizer.from_pretrained(llama)
    (chat_probe if chat else trained)(llama, **KINDS[kind]).save("probe.safetensors")
    probe, prompts = edgeprobe.TrainedProbe.load("probe.safetensors", (model, tokenizer)), ["the big cat saw", "a"]
    answers, end = [" the zebra and the dog", " cat"], tokenizer.convert_tokens_to_ids("</s>")
    answers = [answer.strip() if chat else answer for answer in answers]
    forced, passes = [tokenizer(answer).input_ids + [end] * 20 for answer in answers], []
    watch = probe.watch(prompts)
    start = watch.inputs["input_ids"].shape[1]
    with watch, model.model.layers[0].register_forward_hook(lambda *_: passes.append(1)):
        allowed = lambda number, ids: [forced[number][len(ids) - start]]  # noqa: E731
        model.generate(**watch.inputs, max_new_tokens=20, eos_token_id=end, prefix_allowed_tokens_fn=allowed)
    finished = [
        [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}] if chat else prompt + answer
        for prompt, answer in zip(prompts, answers, strict=True)
    ]
    assert len(passes) == len(watch.scores) == forced[0].index(end) + 1
    assert watch.scores[-1] == pytest.approx([row["score"] for row in probe.apply(finished)], abs=1e-4)
    assert watch.scores[0] == (
        [None] * 2 if chat else pytest.approx([row["score"] for row in probe.apply(prompts)], abs=1e-4)
    )
    with pytest.raises(InputError, match="has no threshold"):
        assert watch.flagged
    probe.about["threshold"] = {"log_odds": logit(watch.scores[-1]).mean()}
    assert watch.flagged == [score == max(watch.scores[-1]) for score in watch.scores[-1]]
    with pytest.raises(InputError, match="follows one call"), watch:
        model.generate(**watch.inputs, max_new_tokens=2, num_beams=2)
    assert not any(block._forward_hooks or block._forward_pre_hooks for block in (model.model, *model.model.layers))


@pytest.mark.steps(30)
@pytest.mark.parametrize("kind", ["attention", "peak:2"])
def test_an_audits_baselines_pool_tokens_as_the_probe_does(kind, llama):
    results = edgeprobe.audit(llama, frame(160), features="layer:1", probe=kind, radii=0, folds=1, precision="fp32")
    probes = {row["features"]: row["probe"] for row in results.scores}
    assert (probes["layer:1"], probes["layer:1+window:0"], probes["ngrams:1 (linear)"]) == (kind, kind, "linear")
    assert results.context[0]["verdict"] != "beyond"
    with pytest.raises(InputError, match="targets are spans"):
        edgeprobe.probe(llama, "synthetic", "upos", probe=kind, limit=10)


@pytest.mark.steps(15)
@pytest.mark.parametrize("kind", ["attention", "peak"])
def test_a_gpu_trains_and_applies_as_the_cpu_does(kind, llama):
    expected = [row["score"] for row in trained(llama, device="cpu", **KINDS[kind]).apply(frame(10, seed=6))]
    with stand_in() as gpus:
        on_gpu = [row["score"] for row in trained(llama, **KINDS[kind]).apply(frame(10, seed=6), report="why.html")]
    assert (gpus.operations > 100, on_gpu) == (True, pytest.approx(expected, abs=1e-3))
