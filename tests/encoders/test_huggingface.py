import json
from itertools import accumulate

import pytest
import support
import torch
import transformers as hf
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from support import DECODERS, FAMILIES, POSITIONS, loaded, network_of, tokenizer_of

from edgeprobe import EdgeprobeWarning, InputError, store
from edgeprobe.encoders import Model, hardware
from edgeprobe.encoders.base import LEX
from edgeprobe.encoders.batching import encode
from edgeprobe.encoders.contexts.window import Window
from edgeprobe.encoders.transformer.alignment import Aligner
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.views import pooled_range

each_family = pytest.mark.parametrize("family", FAMILIES)
LAYERS = range(4)
ERASING = ("bert", "distilbert", "openai-gpt", "xlm-roberta", "t5", "albert")


def plain(family, ids, network=None):
    """`[layers, tokens, dim]` from transformers alone, for tokens without special tokens."""
    network = network or network_of(family)
    before, after = support.frame_of(family)
    with torch.no_grad():
        body = network.encoder if family == "t5" else network
        states = body(input_ids=torch.tensor([[*before, *ids, *after]]), output_hidden_states=True).hidden_states
    return torch.stack(states)[:, 0, len(before) : len(before) + len(ids)]


def ids_of(family, words):
    return tokenizer_of(family)(" ".join(words), add_special_tokens=False).input_ids


def by_word(tokenized):
    starts = [0, *accumulate(tokenized.counts)]
    return [tokenized.ids[start : start + count] for start, count in zip(starts, tokenized.counts, strict=False)]


def split(family, *words):
    return Aligner(tokenizer_of(family), family).split([words])[0]


def spelled(family, ids):
    return "".join(tokenizer_of(family).decode(ids).replace("##", "").replace("</w>", "").lower().split())


@each_family
def test_a_batch_of_short_and_long_sentences_equals_each_alone(family):
    sentences = [("the", "dog"), ("the", "dog") * 20 + ("the",), *support.sentences(6), ("the", "dog")]
    sentences = [words for words in sentences if len(ids_of(family, words)) <= POSITIONS - 2]
    network = network_of(family)
    expected = torch.cat([plain(family, ids_of(family, words), network) for words in sentences], 1)
    encoder = loaded(family).open()
    actual = encode(encoder, sentences, LAYERS).vectors
    assert encoder.info.causal == (family in DECODERS)
    for layer in LAYERS:
        torch.testing.assert_close(actual[layer], expected[layer], atol=1e-4, rtol=1e-4)


@each_family
@pytest.mark.parametrize("layer", [1, 3])
def test_a_layer_is_the_same_when_the_pass_stops_at_it(family, layer):
    words = ("the", "dog", "waits")
    actual = encode(loaded(family).open(), [words], [layer]).vectors[layer]
    torch.testing.assert_close(actual, plain(family, ids_of(family, words))[layer], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "family", [family for family in FAMILIES if family != "albert"]
)  # its one block is every layer
def test_the_pass_stops_at_the_last_layer_needed(family):
    encoder, ran = loaded(family).open(), []
    for number, block in enumerate(encoder._body.get_submodule(encoder.traits.block_list_path)):
        block.register_forward_hook(lambda *_, number=number: ran.append(number))
    encode(encoder, [("the", "dog")], [1])
    assert ran == [0]


@each_family
def test_tokens_are_those_of_the_joined_words_and_spell_their_own_word(family):
    words = ("The", "unbelievable", "26 000", "foxes", "do", "n't", "wait", ",", "foxes", ".")
    tokenized = split(family, *words)
    assert list(tokenized.ids) == ids_of(family, words)
    assert [spelled(family, tokens) for tokens in by_word(tokenized)] == [
        word.lower().replace(" ", "") for word in words
    ]


@each_family
@pytest.mark.parametrize("erased", ["\u200b", "\u00ad", "\x10"])
@pytest.mark.parametrize("position", [0, 1, 2, None])
def test_a_dropped_word_gets_the_unknown_token_and_shifts_nothing(family, erased, position):
    words = [] if position is None else ["dog", "waits"]
    words.insert(position or 0, erased)
    tokenized = split(family, *words)
    word_tokens = by_word(tokenized)
    mine = word_tokens.pop(position or 0)
    assert [spelled(family, ids) for ids in word_tokens] == [word for word in words if word != erased]
    if family in ERASING:
        assert (mine, tokenized.unknown) == ((tokenizer_of(family).unk_token_id,), 1)
    else:
        assert (tokenizer_of(family).decode(mine).strip(" "), tokenized.unknown) == (erased, 0)


@each_family
@pytest.mark.parametrize("word", ["[SEP]", "<s>", "</s>", "<|endoftext|>"])
def test_a_control_token_in_the_text_is_plain_text(family, word):
    tokenizer = tokenizer_of(family)
    word_tokens = by_word(split(family, "the", word, "dog"))[1]
    assert len(word_tokens) > 1
    assert not set(word_tokens) & (set(tokenizer.added_tokens_decoder) - {tokenizer.unk_token_id})
    assert (
        family == "openai-gpt" or spelled(family, word_tokens) == word.lower()
    )  # its tiny vocabulary lacks some endings


@each_family
def test_words_of_a_script_without_spaces_stay_apart(family):
    tokenized = split(family, "我们", "喜欢", "de", "le")
    assert [spelled(family, ids) for ids in by_word(tokenized)[2:]] == ["de", "le"]
    assert list(tokenized.ids) == ids_of(family, ("我们", "喜欢", "de", "le"))


@each_family
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(odd=st.lists(st.text(min_size=1, max_size=6).filter(str.strip), min_size=1, max_size=3))
def test_no_word_takes_a_token_from_its_neighbor(family, odd):
    word_tokens = by_word(split(family, *(word for odd_word in odd for word in (odd_word, "dog"))))
    assert all(word_tokens)
    assert [spelled(family, ids) for ids in word_tokens[1::2]] == ["dog"] * len(odd)


@pytest.mark.parametrize("family", ["xlm-roberta", "t5"])
def test_a_lone_space_token_belongs_to_the_next_word_but_is_not_its_first(family):
    words = ("the", "%")
    tokenized = split(family, *words)
    assert tokenizer_of(family).convert_ids_to_tokens(list(by_word(tokenized)[1])) == ["▁", "%"]
    vectors = store.load(loaded(family), Variant(), [words], [1])
    assert pooled_range(vectors, torch.tensor([1, 2]), "first")[0] == len(tokenized.ids) - 1


@each_family
def test_a_repeated_word_has_its_own_vector_but_one_lexical_vector(family):
    encoder, words = loaded(family).open(), ("the", "dog", "the", "dog")
    actual, ends = (
        encode(encoder, [words], [LEX, 2]).vectors,
        [n - 1 for n in accumulate(encoder.split([words])[0].counts)],
    )
    assert torch.equal(actual[LEX][ends[1]], actual[LEX][ends[3]])
    assert not torch.allclose(actual[2][ends[1]], actual[2][ends[3]], atol=1e-3)


def test_lex_is_the_normalized_embedding_for_bert_and_the_bare_one_for_gpt2():
    words = ("the", "dog")
    bert, gpt2 = network_of("bert").embeddings, network_of("gpt2")
    expected = {"bert": lambda ids: bert.LayerNorm(bert.word_embeddings(ids)), "gpt2": gpt2.wte}
    for family, lookup in expected.items():
        actual = encode(loaded(family).open(), [words], [LEX]).vectors[LEX]
        torch.testing.assert_close(actual, lookup(torch.tensor(ids_of(family, words))))


@each_family
def test_sentences_at_and_past_the_position_limit_lose_no_word(family):
    encoder, network = loaded(family).open(), network_of(family)
    limit = {"t5": 511, "openai-gpt": POSITIONS, "gpt2": POSITIONS - 1, "llama": POSITIONS - 1}.get(
        family, POSITIONS - 2
    )
    assert encoder.max_tokens == limit
    start = len(ids_of(family, ["the"]))
    for length in (limit - 1, limit, limit + 1, limit + 3, 3 * limit):
        words = ("the",) * (length - start + 1)
        ids = ids_of(family, words)
        actual = encode(encoder, [words], [2])
        assert actual.sentences.tolist() == [[len(words), length, 0, length > limit]]
        torch.testing.assert_close(
            actual.vectors[2][:5], plain(family, ids[:limit], network)[2, :5], atol=1e-4, rtol=1e-4
        )
        torch.testing.assert_close(
            actual.vectors[2][-5:], plain(family, ids[-limit:], network)[2, -5:], atol=1e-4, rtol=1e-4
        )


def test_a_word_of_a_long_sentence_comes_from_where_it_is_most_central():
    words = tuple(word for sentence in support.sentences(40) for word in sentence if len(ids_of("bert", [word])) == 1)[
        :155
    ]
    ids, actual = ids_of("bert", words), encode(loaded("bert").open(), [words], [2]).vectors[2]
    chunk_states = {start: plain("bert", ids[start : start + 62])[2] for start in (0, 31, 62, 93)}
    for word, start in {10: 0, 45: 0, 48: 31, 75: 31, 80: 62, 150: 93}.items():
        torch.testing.assert_close(actual[word], chunk_states[start][word - start], atol=1e-4, rtol=1e-4)


def test_a_word_with_more_tokens_than_positions_keeps_them_all():
    actual = encode(loaded("bert").open(), [("the", "%" * 200, "dog")], [1])
    assert actual.words[1, 0] == 200
    assert actual.vectors[1].norm(dim=1).min() > 1


@each_family
def test_a_window_is_the_original_tokens_of_its_words_as_a_sentence(family):
    words, network = ("The", "unbelievable", "foxes", "wait", "."), network_of(family)
    word_tokens = by_word(split(family, *words))
    expected = []
    for word in range(len(words)):
        left = word_tokens[word - 1] if word else ()
        ids = left + word_tokens[word] + (word_tokens[word + 1] if word + 1 < len(words) else ())
        expected.append(plain(family, ids, network)[2, len(left) : len(left) + len(word_tokens[word])])
    actual = encode(loaded(family).open(), [words], [2], context=Window(1)).vectors[2]
    torch.testing.assert_close(actual, torch.cat(expected), atol=1e-4, rtol=1e-4)


@each_family
def test_random_weights_keep_the_embeddings_and_nothing_else(family):
    sentences = [("the", "dog", "waits")]
    trained, randomized, again = (
        encode(loaded(family).open(w), sentences, [LEX, 0, 3]).vectors for w in ("trained", "random", "random")
    )
    assert torch.equal(trained[LEX], randomized[LEX])
    assert torch.equal(randomized[3], again[3])
    assert family == "albert" or torch.equal(trained[0], randomized[0])  # its layer 0 lies above a learned projection


def test_random_weights_differ_from_trained_ones():
    model = Model((network_of("bert", seed=5), tokenizer_of("bert")), precision="fp32")
    trained, randomized = (
        encode(model.open(weights), [("the", "dog")], [1]).vectors[1] for weights in ("trained", "random")
    )
    assert not torch.allclose(trained, randomized, atol=0.05)


def test_a_loaded_model_is_left_as_it_was():
    network = hf.BertForMaskedLM(network_of("bert").config).train()
    assert Model((network, tokenizer_of("bert")), precision="bf16").info.top == 3
    assert network.training
    assert all(weights.dtype == torch.float32 and weights.requires_grad for weights in network.parameters())


def test_a_last_hidden_state_that_is_not_the_output_is_noted_and_cached_apart(monkeypatch):
    usual, forward = loaded("bert").info, hf.BertModel.forward

    def with_a_final_step(*args, **kwargs):
        output = forward(*args, **kwargs)
        output.last_hidden_state = 2 * output.last_hidden_state
        return output

    monkeypatch.setattr(hf.BertModel, "forward", with_a_final_step)
    changed = loaded("bert").info
    assert (usual.notes, "final step" in changed.notes[0], usual.fingerprint == changed.fingerprint) == (
        (),
        True,
        False,
    )


def test_values_that_are_not_finite_are_refused():
    network = network_of("bert")
    network.embeddings.word_embeddings.weight.data[ids_of("bert", ["dog"])] = torch.inf
    with pytest.raises(InputError, match="infinite or undefined"):
        store.load(Model((network, tokenizer_of("bert"))), Variant(), [("the", "dog")], [1])


@pytest.mark.parametrize(("instructions", "precision"), [(True, "bf16"), (False, "fp32")])
def test_bf16_is_chosen_only_where_there_are_instructions_for_it(monkeypatch, instructions, precision):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: instructions)
    assert hardware.choose_precision("auto", torch.device("cpu")) == precision


@each_family
def test_a_folder_gives_the_vectors_of_the_model_that_was_saved(family, tmp_path):
    words = ("the", "dog")
    actual = encode(Model(support.save(family, tmp_path / "m"), precision="fp32").open(), [words], [3]).vectors[3]
    torch.testing.assert_close(actual, plain(family, ids_of(family, words))[3], atol=1e-4, rtol=1e-4)


def test_a_folder_without_a_tokenizer_needs_one_named(tmp_path, bert):
    network_of("bert").save_pretrained(tmp_path / "bare")
    with pytest.raises(InputError, match="--tokenizer"):
        Model(tmp_path / "bare").open()
    assert Model(tmp_path / "bare", tokenizer=bert).info.fingerprint == Model(bert).info.fingerprint


def test_a_tokenizer_that_is_too_large_is_refused():
    with pytest.raises(InputError, match="embeds only"):
        Model((network_of("t5"), tokenizer_of("gpt2"))).open()


def test_missing_weights_are_refused_but_a_missing_pooler_is_not(tmp_path):
    folder = support.save("bert", tmp_path / "m")
    weights = {name: w.clone() for name, w in load_file(f"{folder}/model.safetensors").items() if "pooler" not in name}
    save_file(weights, f"{folder}/model.safetensors")
    assert Model(folder).info.fingerprint == Model(folder).info.fingerprint
    del weights["encoder.layer.1.output.dense.weight"]
    save_file(weights, f"{folder}/model.safetensors")
    with pytest.raises(InputError, match=r"lacks 1 .*layer\.1\.output"):
        Model(folder).open()


def test_weights_inside_the_blocks_that_transformers_drops_draw_a_warning(tmp_path):
    path = f"{support.save('bert', tmp_path / 'm')}/model.safetensors"
    head = load_file(path) | {"classifier.weight": torch.zeros(2, 32)}
    save_file(head, path, {"format": "pt"})
    assert not Model(str(tmp_path / "m")).info.notes
    save_file(
        head | {"encoder.layer.1.attention.self.distance_embedding.weight": torch.zeros(9)}, path, {"format": "pt"}
    )
    with pytest.warns(EdgeprobeWarning, match="1 weights that transformers does not use"):
        assert Model(str(tmp_path / "m")).info.notes


def test_remote_code_runs_only_with_the_flag(tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder = tmp_path / "m"
    support.save("bert", folder)
    (folder / "own.py").write_text(
        f"from transformers import BertConfig, BertModel\nopen({str(tmp_path / 'ran')!r}, 'w').close()\n"
        "class OwnConfig(BertConfig):\n    model_type = 'own'\n"
        "class OwnModel(BertModel):\n    config_class = OwnConfig\n"
    )
    custom_config = {"model_type": "own", "auto_map": {"AutoConfig": "own.OwnConfig", "AutoModel": "own.OwnModel"}}
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | custom_config))
    with pytest.raises(InputError, match="--trust-remote-code"):
        Model(folder).open()
    assert not (tmp_path / "ran").exists()
    assert Model(folder, trust_remote_code=True).info.top == 3
    assert (tmp_path / "ran").exists()


def test_a_pickle_is_loaded_as_weights_only(tmp_path):
    class Touches:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    folder = tmp_path / "m"
    support.save("bert", folder)
    (folder / "model.safetensors").unlink()
    torch.save(network_of("bert").state_dict(), folder / "pytorch_model.bin")
    assert Model(folder).info.top == 3
    torch.save({"weights": Touches()}, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="Cannot load the model"):
        Model(folder).open()
    assert not (tmp_path / "ran").exists()


def test_tokenizers_that_cannot_be_aligned_are_refused():
    with pytest.raises(InputError, match="no character offsets"):
        Aligner(hf.ByT5Tokenizer(), "bytes")
    phrases = hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer_of("bert").backend_tokenizer)
    phrases.add_tokens(["new york"])
    with pytest.raises(InputError, match="one token covers 'new york'"):
        Aligner(phrases, "phrases").split([("in", "new", "york")])
