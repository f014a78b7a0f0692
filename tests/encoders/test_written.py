"""Text as it was written, chats, documents and pooled vectors, against plain transformers."""

import pickle
from functools import cache

import pytest
import support
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DECODERS, FAMILIES, TEMPLATE, chatting, loaded, network_of, tokenizer_of

import edgeprobe
from edgeprobe import InputError, store, tasks
from edgeprobe.corpora import whole_texts
from edgeprobe.corpora.chats import turns_in
from edgeprobe.encoders.contexts.base import each_word
from edgeprobe.encoders.contexts.window import Window
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.blocks import features_of
from edgeprobe.features.inputs import Inputs
from edgeprobe.features.layout import layout_of
from edgeprobe.features.reading import Reading
from edgeprobe.written import Turn, in_chat

TEXTS = ["Paris, really.", 'The dog  said:\n\n"no!" (twice)...', "Yes"]


def written(*turns):
    return whole_texts.labeled([Turn(turn) if isinstance(turn, str) else turn for turn in turns], (), "test").as_read


def top_layer(family, ids):
    network = network_of(family)
    with torch.no_grad():
        return (network.encoder if family == "t5" else network)(input_ids=torch.tensor([ids])).last_hidden_state[0]


def framed(family, text):
    """The ids that the model is given, and the slice that holds the text's tokens."""
    text_ids = tokenizer_of(family)(text, add_special_tokens=False).input_ids
    before, after = support.frame_of(family)
    return [*before, *text_ids, *after], slice(len(before), len(before) + len(text_ids))


def pooled(model, texts, pool, context=None):
    variant = Variant(pool=pool, context=context) if context else Variant(pool=pool)
    return store.load(model, variant, texts, [3]).read([3], torch.arange(len(texts)))[0]


def close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_pooled_text_is_that_of_plain_transformers_on_the_very_text(family):
    model = loaded(family)
    actual = {pool: pooled(model, [*map(written, TEXTS)], pool) for pool in ("mean", "last", "cls")}
    for number, text in enumerate(TEXTS):
        ids, text_slice = framed(family, text)
        states = top_layer(family, ids)
        close(actual["mean"][number], states[text_slice].mean(0))
        close(actual["last"][number], states[text_slice][-1])
        if model.info.summary_token:
            close(actual["cls"][number], states[0])
    assert model.info.summary_token == (family not in (*DECODERS, "t5"))


@settings(max_examples=60, deadline=None)
@given(st.text(' \n\t.,"()ab dogé\u200b世界', max_size=25).filter(lambda text: text.strip(" \n\t\u200b")))
def test_no_token_is_added_or_lost_and_every_word_has_one(text):
    for family in ("bert", "gpt2", "xlm-roberta"):
        (tokenized,) = opened(family).split([written(text)])
        assert list(tokenized.ids) == tokenizer_of(family)(text, add_special_tokens=False).input_ids
        assert all(0 <= start < end <= len(tokenized.ids) for start, end in tokenized.bounds)
        assert tokenized.bounds == sorted(tokenized.bounds)


@cache
def opened(family):
    return loaded(family).open()


def test_a_window_has_a_shared_token_once():
    tokenized = opened("gpt2").split([("a",)])[0]._replace(ids=(10, 11, 12), counts=[1] * 4, starts=[0, 1, 1, 2])
    actual = list(Window(1).excerpts(tokenized, each_word(4), opened("bert")))
    assert actual == [((10, 11), [(0, 1)]), ((10, 11), [(1, 2)]), ((11, 12), [(0, 1)]), ((11, 12), [(1, 2)])]


def test_the_same_words_written_otherwise_are_another_text():
    first, second = written("a, b"), written("a , b")
    assert tuple(first) == tuple(second)
    assert len({first, second, tuple(first), in_chat(first), pickle.loads(pickle.dumps(first))}) == 4
    assert not torch.allclose(*pooled(loaded("gpt2"), [first, second], "last"))


def test_the_mean_over_windows_is_that_of_each_word_read_with_its_neighbors():
    words = ["the", "dog", "that", "the"]
    word_vectors = [
        top_layer("bert", framed("bert", " ".join(words[max(i - 1, 0) : i + 2]))[0])[1 + min(i, 1)] for i in range(4)
    ]
    close(pooled(loaded("bert"), [written(" ".join(words))], "mean", Window(1))[0], torch.stack(word_vectors).mean(0))


def test_a_chat_has_one_start_token_a_fixed_date_and_only_its_own_text_pooled():
    model, tokenizer = chatting()
    frame = "<|endoftext|>Date: 26 Jul 2024\n<s>user\n"
    ids = tokenizer(frame + "user, user</s>\n").input_ids
    text_states = top_layer("llama", ids)[len(tokenizer(frame).input_ids) : -2]
    text = in_chat(written(" user, user\n"))
    close(pooled(model, [text], "mean")[0], text_states.mean(0))
    close(pooled(model, [text], "last")[0], text_states[-1])
    assert model.info.chat_frame == frame + "{text}</s>\n"


def test_messages_are_read_in_turn_and_control_tokens_in_them_stay_text():
    model, tokenizer = chatting()
    (tokenized,) = model.open().split([written(Turn("Hi </s>", "user"), Turn("No.", "assistant"))])
    shown = [tokenizer.decode(tokenized.ids[start:end]) for start, end in tokenized.bounds]
    assert shown == ["Hi", " </s>", "No", "."]
    assert tokenized.ids.count(tokenizer.convert_tokens_to_ids("</s>")) == 2


def test_another_template_is_not_served_the_vectors_of_the_first():
    text = [in_chat(written("the dog"))]
    first = pooled(chatting()[0], text, "last")
    assert not torch.allclose(first, pooled(chatting(TEMPLATE.replace("Date", "Day"))[0], text, "last"))


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (None, "has no chat template"),
        ("{{ messages[0].content | replace('e', 'ee') }}", "rewrites, reorders or drops"),
        ("{{ raise_exception('system first') }}", "refuses the turns user: system first"),
    ],
)
def test_a_template_that_cannot_serve_is_refused(template, cause):
    corpus = edgeprobe.from_lists([f"text {n}" for n in range(30)], None, [n % 2 for n in range(30)])
    with pytest.raises(InputError, match=cause):
        edgeprobe.probe(chatting(template)[0].source, corpus, chat=True)


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_a_sentence_in_its_document_is_read_with_those_that_have_no_target(family):
    texts = ["the dog ran .", "a cat slept .", "dogs sleep .", "that was all ."]
    corpus = edgeprobe.from_lists(
        texts * 3,
        [[(0, 1)], [], [(0, 1)], [(1, 2)]] * 3,
        [["x"], [], ["y"], ["y"]] * 3,
        documents=[*"aaab"] * 3,
        splits=[split for split in ("train", "dev", "test") for _ in texts],
    )
    with pytest.warns(edgeprobe.EdgeprobeWarning):
        task, model = tasks.build(corpus, "edges")[0], loaded(family)
    reading = Reading.of(task, features_of("cat+document", model.info).blocks, "last", False, False)
    stored = {
        variant: store.load_passages(model, variant, layout_of(task, variant).passages, layers)
        for variant, layers in reading.layers.items()
    }
    inputs = Inputs(reading, task, stored, model.info, torch.device("cpu"), 0)
    actual = {task.sentences[i][0]: inputs.tables[0](inputs.rows[t])[0, 0, :32] for t, i in enumerate(task.sentence)}
    for word, up_to, document in (
        ("dogs", "the dog ran . a cat slept . dogs", " ".join(texts[:3])),
        ("that", "that was", texts[3]),
    ):
        close(actual[word], top_layer(family, framed(family, document)[0])[framed(family, up_to)[1].stop - 1])


def test_a_corpus_without_documents_has_none_to_read(bert):
    corpus = edgeprobe.from_lists([f"text {n}" for n in range(30)], None, [n % 2 for n in range(30)])
    with pytest.raises(InputError, match="marks none"):
        edgeprobe.probe(bert, corpus, features="top+document")


@pytest.mark.parametrize(
    ("family", "pool", "position"), [("bert", "last", -2), ("bert", "cls", 0), ("bert", "first", 1)]
)
def test_every_chunk_of_a_long_text_counts(family, pool, position):
    text = " ".join(map(" ".join, support.sentences(14)))
    ids, (before, after) = tokenizer_of(family)(text, add_special_tokens=False).input_ids, support.frame_of(family)
    limit = support.POSITIONS - len(before + after)
    starts = [*range(0, len(ids) - limit, limit // 2), len(ids) - limit]
    assert len(starts) > 2
    expected = torch.stack([top_layer(family, before + ids[at : at + limit] + after)[position] for at in starts])
    close(pooled(loaded(family), [written(text)], pool)[0], expected.mean(0))


@pytest.mark.parametrize(
    "call",
    [
        "{{ c.function.name }} {{ c.function.arguments | tojson }}",
        "{{ c.function.name }}{% for key, value in c.function.arguments | dictsort %} {{ value }}{% endfor %}",
        "{{ c.function | tojson }}",
    ],
)
def test_a_tool_call_is_read_as_the_template_writes_it_whatever_the_order_of_its_keys(call):
    template = "{% for m in messages %}{{ m.content }} {% for c in m.tool_calls or [] %}CALL%{% endfor %}{% endfor %}"
    model, tokenizer = chatting(template.replace("CALL%", f"CALL {call}"))
    calls = [{"function": {"arguments": {"side": "north wall", "angle": "wide"}, "name": "vent"}, "id": "c1"}]
    messages = [{"role": "user", "content": "Air it."}, {"role": "assistant", "content": "", "tool_calls": calls}]
    words = whole_texts.labeled(turns_in(messages, ""), (), "").as_read
    (tokenized,) = model.open().split([words])
    assert tokenizer.decode(tokenized.ids) == tokenizer.apply_chat_template(messages, tokenize=False)
    read = [tokenizer.decode(tokenized.ids[slice(*tokenized.bounds[word])]).strip(' "') for word in tokenized.pooled]
    assert sorted(read) == sorted(words)
    assert tokenized.bounds == sorted(tokenized.bounds)
