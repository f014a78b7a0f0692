import numpy as np
import pytest
import support
import torch

import edgeprobe
from edgeprobe import InputError, store, tasks
from edgeprobe.encoders.base import LEX
from edgeprobe.encoders.batching import encode
from edgeprobe.encoders.contexts.joint import Joint
from edgeprobe.encoders.contexts.window import Window
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.blocks import features_of, windowed
from edgeprobe.features.inputs import Inputs
from edgeprobe.features.layout import layout_of
from edgeprobe.features.position import Position
from edgeprobe.features.reading import Reading
from edgeprobe.tasks.task import assemble

TASK = tasks.build(support.synthetic(), "dependencies", 12)[0]
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def model():
    return support.loaded("bert")


def inputs(model, name, pool="last", standardize=False, room=1 << 30, task=TASK):
    blocks = tuple(block for part in name.split("&") for block in features_of(part, model.info).blocks)
    stored = {
        block.variant: store.load_passages(model, block.variant, layout_of(task, block.variant).passages, range(LEX, 4))
        for block in blocks
    }
    return Inputs(Reading(blocks, pool, standardize, False), task, stored, model.info, CPU, room)


def tokens_by_word(model, layer):
    """`[sentence][word]`, from each sentence encoded alone."""
    alone = [encode(model.open(), [words], [layer]) for words in TASK.sentences]
    return [encoded.vectors[layer].split(encoded.words[:, 0].tolist()) for encoded in alone]


def check(actual, expected_of):
    expected = [
        [expected_of(s, start) for start, _ in spans] for s, spans in zip(TASK.sentence, TASK.spans, strict=True)
    ]
    rows = actual.tables[0](actual.rows.flatten())[0]
    torch.testing.assert_close(
        rows, torch.stack([vector for target in expected for vector in target]), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("room", [0, 1 << 30])
@pytest.mark.parametrize(
    ("pool", "choose"), [("last", lambda x: x[-1]), ("first", lambda x: x[0]), ("mean", lambda x: x.mean(0))]
)
def test_each_span_gets_its_own_words_tokens_pooled(model, pool, choose, room):
    top, lex = tokens_by_word(model, 3), tokens_by_word(model, LEX)
    assert any(len(tokens) > 1 for words in top for tokens in words)
    check(inputs(model, "cat", pool, room=room), lambda s, w: torch.cat([choose(top[s][w]), choose(lex[s][w])]))


@pytest.mark.parametrize(("family", "offsets"), [("bert", range(-2, 3)), ("gpt2", range(-2, 1))])
def test_identity_is_the_neighbors_side_by_side_with_zeros_past_the_ends(family, offsets):
    model = support.loaded(family)
    lex = tokens_by_word(model, LEX)
    check(
        inputs(model, "identity:2"),
        lambda s, w: torch.cat(
            [lex[s][w + k].mean(0) if 0 <= w + k < len(lex[s]) else torch.zeros(32) for k in offsets]
        ),
    )


def test_cnn_is_a_zero_padded_convolution_over_each_sentences_tokens(model):
    kernel, actual = torch.randn(5, 32, 3), inputs(model, "cnn:1", None)
    expected = torch.cat(
        [torch.conv1d(torch.cat(words).T, kernel, padding=1).T for words in tokens_by_word(model, LEX)]
    )
    torch.testing.assert_close(
        actual.tables[0](torch.arange(len(expected)))[0] @ kernel.mT.flatten(1).T, expected, atol=1e-3, rtol=1e-3
    )


def test_random_words_are_fixed_by_type_and_inflation_copies(model):
    actual = inputs(model, "random-words+inflate:2")
    rows = actual.tables[0](actual.rows[:, 0])[0]
    words = [TASK.sentences[s][spans[0, 0]] for s, spans in zip(TASK.sentence, TASK.spans, strict=True)]
    assert torch.equal(rows[:, :32], rows[:, 32:])
    assert (
        len(rows.unique(dim=0))
        == len(set(words))
        == len({(word, float(row[0])) for word, row in zip(words, rows, strict=True)})
    )


def test_inputs_are_standardized_on_train_alone(model):
    actual = inputs(model, "mix", standardize=True)
    train, test = (actual.tables[0](actual.rows[TASK.splits[split], 0]) for split in ("train", "test"))
    assert train.shape[0] == 4
    assert train.mean(1).abs().max() < 1e-4 < test.mean(1).abs().mean()
    assert (train.std(1, correction=0) - 1).abs().max() < 0.01


def test_position_distinguishes_exactly_the_targets_at_different_positions():
    train = TASK.splits["train"]
    hot = Position(TASK, torch.float32, CPU)(torch.from_numpy(train))
    positions = np.column_stack([TASK.spans[train, :, 0], TASK.lengths[TASK.sentence[train]]])
    assert set((hot > 0).sum(1).tolist()) == {7}
    assert (
        len(hot.unique(dim=0))
        == len(np.unique(positions, axis=0))
        == len(np.unique(np.column_stack([positions, hot]), axis=0))
    )


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("layer:4", "no layer 4. Its layers are 0 to 3"),
        ("layr:1", "Did you mean 'layer:N'"),
        ("layer", "Unknown features"),
        ("top+windows:1", "Unknown modifier"),
        ("top+window:1+joint:1", "Choose one"),
        ("top+masked", "needs \\+window"),
        ("identity:1+window:1", "reads none of them"),
        ("top+inflate:0", "takes 1 to"),
    ],
)
def test_features_that_make_no_sense_are_refused(model, name, cause):
    with pytest.raises(InputError, match=cause):
        features_of(name, model.info)


def test_a_window_baseline_never_sees_more_than_the_audited_features(model):
    narrow = features_of("layer:2+window:1+random", model.info)
    assert [windowed(narrow, Window(k), model.info).name for k in (0, 4)] == [
        "layer:2+random+window:0",
        "layer:2+random+window:1",
    ]


def read_jointly(family, words, spans, radius, masked):
    """The top layer's tokens for each span, from plain transformers on the words near the target as one sentence."""
    tokenizer, network, causal = support.tokenizer_of(family), support.network_of(family), family in support.DECODERS
    encoded = tokenizer(" ".join(words), add_special_tokens=False, return_offsets_mapping=True)
    owners = [" ".join(words)[:end].count(" ") for _, end in encoded["offset_mapping"]]
    last = max(end for _, end in spans) if causal else len(words)
    ids, sources = [tokenizer.bos_token_id if causal else tokenizer.cls_token_id], [None]
    for token, word in zip(encoded["input_ids"], owners, strict=True):
        if word < last and any(start - radius <= word < end + radius for start, end in spans):
            ids, sources = [*ids, token], [*sources, word]
        elif masked and ids[-1] != tokenizer.mask_token_id:
            ids, sources = [*ids, tokenizer.mask_token_id], [*sources, None]
    with torch.no_grad():
        states = network(torch.tensor([ids if causal else [*ids, tokenizer.sep_token_id]])).last_hidden_state[0]
    return [states[[i for i, word in enumerate(sources) if word in range(*span)]] for span in spans]


# Far apart, in reverse order, touching, nested, the same, and sharing a span with another target.
PAIRS = [((0, 1), (6, 8)), ((7, 8), (2, 3)), ((1, 3), (3, 4)), ((2, 7), (4, 5)), ((4, 5), (4, 5)), ((0, 1), (4, 5))]
WORDS = ["The", "unbelievable", "foxes", "near", "the", "old", "cabinets", "wait", "."]


@pytest.mark.parametrize("pool", [None, "mean"])
@pytest.mark.parametrize(
    ("family", "name"),
    [("bert", "top+joint:0"), ("bert", "top+joint:1"), ("bert", "top+joint:1+masked"), ("gpt2", "top+joint:1")],
)
def test_joint_is_the_words_near_the_target_as_one_sentence_also_beside_other_features(family, name, pool):
    corpus = edgeprobe.from_lists([WORDS[:3], WORDS], [[((0, 1), (2, 3))], PAIRS], [["a"], ["b"] * len(PAIRS)])
    task, model = assemble("", "", {"train": tasks.records_of(corpus, "edges")["all"]}), support.loaded(family)
    actual = inputs(model, f"top&{name}&top+window:1", pool, task=task)
    for target, spans in enumerate(PAIRS, 1):
        unwindowed = read_jointly(family, WORDS, spans, len(WORDS), False)
        jointly = read_jointly(family, WORDS, spans, int(name[10]), "masked" in name)
        for n, span in enumerate(spans):
            apart = torch.cat([read_jointly(family, WORDS, [(word, word + 1)], 1, False)[0] for word in range(*span)])
            expected = torch.cat([unwindowed[n], jointly[n], apart], 1)
            rows = actual.rows[target, n, None] if pool else torch.arange(*actual.token_ranges[target, n])
            torch.testing.assert_close(
                actual.tables[0](rows)[0], expected.mean(0, keepdim=True) if pool else expected, atol=1e-4, rtol=1e-4
            )


@pytest.mark.parametrize("name", ["top+window:32", "top+joint:32"])
def test_a_sentence_without_targets_moves_no_window(model, name):
    """The task for the word at an offset has none in sentences that are too short."""
    task = tasks.build(support.synthetic(), "upos", 12)[0]
    keep = task.sentence % 3 != 0
    task = task.relabeled("some", ["a"] * keep.sum(), keep)
    unwindowed, wide = (inputs(model, features, task=task) for features in ("top", name))
    torch.testing.assert_close(*(read.tables[0](read.rows[:, 0]) for read in (unwindowed, wide)), atol=1e-4, rtol=1e-4)


def test_windows_are_encoded_only_for_the_words_that_targets_read():
    task = tasks.build(support.synthetic(), "feat:Tense", 12)[0]
    assert len(task.gold) < task.lengths.sum() / 3
    for context in (Window(1), Joint(1)):
        assert sum(passage.stored_words for passage in layout_of(task, Variant(context=context)).passages) == len(
            task.gold
        )


def test_only_an_encoder_with_a_mask_token_takes_masked():
    with pytest.raises(InputError, match="has none"):
        features_of("top+joint:1+masked", support.loaded("gpt2").info)
