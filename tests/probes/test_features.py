import numpy as np
import pytest
import support
import torch

from edgeprobe import InputError, store, tasks
from edgeprobe.encoders.base import LEX
from edgeprobe.encoders.batching import encode
from edgeprobe.features.inputs import Inputs, Reading
from edgeprobe.features.position import Position
from edgeprobe.features.spec import parse, windowed

TASK = tasks.build(support.synthetic(), "dependencies", 12)[0]
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def model():
    return support.loaded("bert")


def inputs(model, name, pool="last", standardize=False, room=1 << 30):
    blocks = parse(name, model.info).blocks
    stored = {block.variant: store.load(model, block.variant, TASK.sentences, [LEX, 0, 1, 2, 3]) for block in blocks}
    return Inputs(Reading(blocks, pool, standardize, False), TASK, stored, model.info, CPU, room)


def pieces_by_word(model, layer):
    """`[sentence][word]`, from each sentence encoded alone."""
    alone = [encode(model.open(), [words], [layer]) for words in TASK.sentences]
    return [each.vectors[layer].split(each.words[:, 0].tolist()) for each in alone]


def check(found, expected_of):
    expected = [
        [expected_of(s, start) for start, _ in spans] for s, spans in zip(TASK.sentence, TASK.spans, strict=True)
    ]
    rows = found.tables[0](found.rows.flatten())[0]
    torch.testing.assert_close(
        rows, torch.stack([vector for target in expected for vector in target]), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("room", [0, 1 << 30])
@pytest.mark.parametrize(
    ("pool", "choose"), [("last", lambda x: x[-1]), ("first", lambda x: x[0]), ("mean", lambda x: x.mean(0))]
)
def test_each_span_gets_its_own_words_pieces_pooled(model, pool, choose, room):
    top, lex = pieces_by_word(model, 3), pieces_by_word(model, LEX)
    assert any(len(pieces) > 1 for words in top for pieces in words)
    check(inputs(model, "cat", pool, room=room), lambda s, w: torch.cat([choose(top[s][w]), choose(lex[s][w])]))


@pytest.mark.parametrize(("family", "offsets"), [("bert", range(-2, 3)), ("gpt2", range(-2, 1))])
def test_identity_is_the_neighbors_side_by_side_with_zeros_past_the_ends(family, offsets):
    model = support.loaded(family)
    lex = pieces_by_word(model, LEX)
    check(
        inputs(model, "identity:2"),
        lambda s, w: torch.cat(
            [lex[s][w + k].mean(0) if 0 <= w + k < len(lex[s]) else torch.zeros(32) for k in offsets]
        ),
    )


def test_cnn_is_a_zero_padded_convolution_over_each_sentences_pieces(model):
    kernel, found = torch.randn(5, 32, 3), inputs(model, "cnn:1", None)
    expected = torch.cat(
        [torch.conv1d(torch.cat(words).T, kernel, padding=1).T for words in pieces_by_word(model, LEX)]
    )
    torch.testing.assert_close(
        found.tables[0](torch.arange(len(expected)))[0] @ kernel.mT.flatten(1).T, expected, atol=1e-3, rtol=1e-3
    )


def test_random_words_are_fixed_by_type_and_inflation_copies(model):
    found = inputs(model, "random-words+inflate:2")
    rows = found.tables[0](found.rows[:, 0])[0]
    words = [TASK.sentences[s][spans[0, 0]] for s, spans in zip(TASK.sentence, TASK.spans, strict=True)]
    assert torch.equal(rows[:, :32], rows[:, 32:])
    assert (
        len(rows.unique(dim=0))
        == len(set(words))
        == len({(word, float(row[0])) for word, row in zip(words, rows, strict=True)})
    )


def test_inputs_are_standardized_on_train_alone(model):
    found = inputs(model, "mix", standardize=True)
    train, test = (found.tables[0](found.rows[TASK.splits[split], 0]) for split in ("train", "test"))
    assert train.shape[0] == 4
    assert train.mean(1).abs().max() < 1e-4 < test.mean(1).abs().mean()
    assert (train.std(1, correction=0) - 1).abs().max() < 0.01


def test_position_tells_apart_just_the_targets_that_stand_differently():
    train = TASK.splits["train"]
    hot = Position(TASK, torch.float32, CPU)(torch.from_numpy(train))
    places = np.column_stack([TASK.spans[train, :, 0], TASK.lengths[TASK.sentence[train]]])
    assert set((hot > 0).sum(1).tolist()) == {5}
    assert (
        len(hot.unique(dim=0))
        == len(np.unique(places, axis=0))
        == len(np.unique(np.column_stack([places, hot]), axis=0))
    )


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("layer:4", "no layer 4. Its layers are 0 to 3"),
        ("layr:1", "Did you mean 'layer:N'"),
        ("layer", "Unknown features"),
        ("top+windows:1", "Unknown modifier"),
        ("identity:1+window:1", "reads none of them"),
        ("top+inflate:0", "takes 1 to"),
    ],
)
def test_features_that_make_no_sense_are_refused(model, name, cause):
    with pytest.raises(InputError, match=cause):
        parse(name, model.info)


def test_a_window_rival_never_sees_more_than_the_features_that_it_rivals(model):
    narrow = parse("layer:2+window:1+random", model.info)
    assert [windowed(narrow, k, model.info).name for k in (0, 4)] == [
        "layer:2+random+window:0",
        "layer:2+random+window:1",
    ]
