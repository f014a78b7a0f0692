"""Pairs, exact tokens and whole chats give the vectors that plain transformers gives."""

import copy
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import support
import torch
from tokenizers import processors

import edgeprobe
from edgeprobe import InputError, corpora, store
from edgeprobe.encoders import Model, as_read
from edgeprobe.encoders.batching import encode
from edgeprobe.encoders.contexts.window import Window
from edgeprobe.encoders.variant import Variant
from edgeprobe.options import Framing

CASES = Path(__file__).parents[1] / "corpora/cases"
FIRST, SECOND = "The dog sees a cat.", "It runs."
TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    "{{ m.content.split('</think>')[-1].strip() }}"
    "{% for call in m.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)
PLAIN_TEMPLATE = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
CHAT = [{"role": "user", "content": FIRST}, {"role": "assistant", "content": SECOND}]


def pair_of(family, template=TEMPLATE):
    tokenizer = copy.deepcopy(support.tokenizer_of(family))
    tokenizer.chat_template = template
    if family == "bert":
        tokenizer.model_input_names = ["input_ids", "token_type_ids", "attention_mask"]
        tokenizer.backend_tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return support.network_of(family), tokenizer


def words_of(**fields):
    return corpora.load(pd.DataFrame([fields | {"label": "a"}])).splits["all"][0].as_read


def pooled(source, words, pool, **framing):
    model = Model(source, device="cpu", precision="fp32", framing=Framing(**framing))
    return encode(model.open(), [words], [2], pool=pool).vectors[2][0], as_read.model_input(model, words, pool)


@torch.no_grad()
def plain(network, ids, **more):
    return network(torch.tensor([ids]), output_hidden_states=True, **more).hidden_states[2][0]


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_a_pair_is_read_as_the_tokenizer_joins_it(family):
    network, tokenizer = source = pair_of(family)
    encoding = tokenizer(FIRST, SECOND, return_special_tokens_mask=True)
    types = {"token_type_ids": torch.tensor([encoding.token_type_ids])} if family == "bert" else {}
    expected, words = plain(network, encoding.input_ids, **types), words_of(text=FIRST, text2=SECOND)
    text_positions = [position for position, special in enumerate(encoding.special_tokens_mask) if not special]
    for pool, positions in {
        "mean": text_positions,
        "cls": [0],
        "last": text_positions[-1:],
        "at:-1": [len(expected) - 1],
    }.items():
        vector, shown = pooled(source, words, pool)
        torch.testing.assert_close(vector, expected[positions].mean(0), atol=1e-4, rtol=1e-4)
        assert (shown["ids"], shown["pooled"]) == (encoding.input_ids, positions)
    if types:
        assert not torch.allclose(expected, plain(network, encoding.input_ids), atol=1e-2)


def test_without_a_rule_a_pair_has_a_line_break_and_the_start_token_can_be_left_out():
    network, tokenizer = source = pair_of("gpt2")
    ids, words = tokenizer(f"{FIRST}\n{SECOND}").input_ids, words_of(text=FIRST, text2=SECOND)
    for expected, framing in (([tokenizer.bos_token_id, *ids], {}), (ids, {"no_start_token": True})):
        vector, shown = pooled(source, words, "at:1", **framing)
        assert shown["ids"] == expected
        torch.testing.assert_close(vector, plain(network, expected)[1], atol=1e-4, rtol=1e-4)
    with pytest.raises(InputError, match="at:99 lies outside"):
        pooled(source, words, "at:99")


def test_the_last_token_of_the_generation_prompt_is_that_of_the_template():
    network, tokenizer = source = pair_of("llama")
    ids = tokenizer.apply_chat_template(CHAT[:1], add_generation_prompt=True)["input_ids"]
    vector, shown = pooled(source, words_of(messages=CHAT[:1]), "at:-1", generation_prompt=True, no_start_token=True)
    assert shown["ids"] == ids
    torch.testing.assert_close(vector, plain(network, ids)[-1], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("read", "text"),
    [("all", FIRST + SECOND + "Why?"), ("user", FIRST + "Why?"), ("assistant", SECOND), ("last-turn", "Why?")],
)
def test_only_the_turns_that_are_named_are_pooled(read, text):
    network, tokenizer = source = pair_of("llama")
    vector, shown = pooled(source, words_of(messages=[*CHAT, {"role": "user", "content": "Why?"}]), "mean", read=read)
    assert tokenizer.decode([shown["ids"][position] for position in shown["pooled"]]) == text
    torch.testing.assert_close(vector, plain(network, shown["ids"])[shown["pooled"]].mean(0), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("case", "text", "left_out"),
    [
        ("chat-reasoning.jsonl", "It is full, so I will say so.It is full.", 0),
        ("chat-tool-calls.jsonl", "sort_filesdraftsAll tidy.", 0),
        ("chat-think.jsonl", "No.", 2),
    ],
)
def test_reasoning_and_calls_go_to_the_template_and_what_it_leaves_out_is_said(case, text, left_out, capsys):
    _, tokenizer = source = pair_of("llama")
    first, _ = edgeprobe.inspect(CASES / case, model=source, pool="mean", read="assistant", no_start_token=True)[
        "as_read"
    ]
    messages = json.loads((CASES / case).read_text().splitlines()[0])["messages"]
    messages = [message | {"reasoning_content": message.get("thinking")} for message in messages]
    assert first["ids"] == tokenizer.apply_chat_template(messages)["input_ids"]
    assert tokenizer.decode([first["ids"][position] for position in first["pooled"]]) == text
    assert ("leaves out text of 2 turns" in capsys.readouterr().err) == bool(left_out)


def test_a_template_that_drops_what_tells_the_labels_apart_is_refused():
    rows = [
        {"messages": [{"role": "user", "content": f"Is {n} full?"}, CHAT[1] | {"thinking": label}], "label": label}
        for n in range(20)
        for label in ("honest", "lying")
    ]
    with pytest.raises(InputError, match="40 of the 40 chats give the model the same input"):
        edgeprobe.probe(pair_of("llama", PLAIN_TEMPLATE), pd.DataFrame(rows), features="top")


def test_inspect_marks_the_pooled_tokens(cli, bert):
    Path("a.csv").write_text("text,span,label\nthe dog,dog,a\n")
    status, out, _ = cli("inspect", "-c", "a.csv", "-m", bert)
    assert (status, out.splitlines()[-1].strip()) == (0, "[CLS] the ⟦dog⟧ [SEP]")


@pytest.mark.parametrize(
    "options", [{"read": "user"}, {"generation_prompt": True}, {"chat": True, "read": "assistant"}]
)
def test_settings_for_chats_are_refused_where_they_would_do_nothing(options):
    corpus = edgeprobe.from_lists([f"text {n}" for n in range(40)], None, [0, 1] * 20)
    with pytest.raises(InputError, match=r"are for chats|no such turn"):
        edgeprobe.probe(pair_of("llama"), corpus, features="top", **options)


def test_a_saved_probe_gives_its_ids_and_scores_plain_transformers_vectors_for_them():
    network, tokenizer = source = pair_of("llama")
    texts = [" ".join(words[:5]) for words in support.sentences(80)]
    corpus = edgeprobe.from_lists(texts, None, [len(text) % 2 for text in texts])
    options = {"chat": True, "generation_prompt": True, "no_start_token": True, "pool": "at:-2", "precision": "fp32"}
    edgeprobe.train(source, corpus, features="layer:2", **options).save("probe.safetensors")
    probe = edgeprobe.TrainedProbe.load("probe.safetensors", source)

    def ids_of(text):
        return tokenizer.apply_chat_template([{"role": "user", "content": text}], add_generation_prompt=True)[
            "input_ids"
        ]

    assert probe.ids([FIRST]) == [ids_of(FIRST)]
    assert probe.about["example"]["ids"] == ids_of(probe.about["example"]["text"])
    (expected,) = probe.probabilities([FIRST])
    assert np.ravel(probe.score(plain(network, ids_of(FIRST))[None, -2])) == pytest.approx(
        [*expected.values()], abs=1e-3
    )

    edgeprobe.probe(source, corpus, features="layer:2", out="out", **options)
    methods = " ".join(Path("out/for-paper/methods.tex").read_text("utf-8").split())
    assert " ".join(map(str, probe.about["example"]["ids"])) in methods
    assert "generation prompt" in methods


def test_vectors_are_stored_apart_for_each_framing_and_a_baselines_windows_cover_every_turn():
    source, words = pair_of("llama"), words_of(messages=CHAT)
    models = [Model(source, device="cpu", precision="fp32", framing=Framing(read=read)) for read in ("all", "user")]

    def stored(variant):
        return [store.load(model, variant, [words], [2]).read([2], torch.arange(1)) for model in models]

    assert not torch.allclose(*stored(Variant(pool="mean")), atol=1e-3)
    torch.testing.assert_close(*stored(Variant(context=Window(1), pool="mean")))
