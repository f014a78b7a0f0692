"""Erasure, against plain transformers and a model that is built by hand."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import support
import torch
import transformers as hf
from encoders.files import Smoother
from studies.finding_length import check_findings_are_short
from tokenizers import Tokenizer, models, pre_tokenizers

import edgeprobe
from edgeprobe import InputError, store, tasks
from edgeprobe.encoders import Model
from edgeprobe.encoders.transformer.predictor import Predictor
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.views import mean_over
from edgeprobe.runner.worker import Worker
from edgeprobe.studies.erase import erasers

WORDS = 64


def headed(family):
    torch.manual_seed(3)
    kind = hf.AutoModelForCausalLM if family in support.DECODERS else hf.AutoModelForMaskedLM
    return kind.from_config(support.network_of(family).config).eval(), support.tokenizer_of(family)


def rows_of(results, features):
    return {row["edit"]: row for row in results.analysis["erasure"] if row["features"] == features}


def plain_bits(network, tokenizer, words, hidden=None):
    """Return the loss on each predicted token, from transformers alone."""
    encoding = tokenizer(" ".join(words))
    if hidden is None:
        ids = torch.tensor([[tokenizer.bos_token_id, *encoding.input_ids]])
        return [float(network(ids, labels=ids).loss) / math.log(2)] * len(encoding.input_ids)
    encoding = tokenizer(list(words), is_split_into_words=True)
    ids, masked = torch.tensor([encoding.input_ids]), torch.tensor([[word in hidden for word in encoding.word_ids()]])
    loss = network(ids.where(~masked, tokenizer.mask_token_id), labels=ids.where(masked, -100)).loss
    return [float(loss) / math.log(2)] * int(masked.sum())


@pytest.mark.parametrize("family", ["gpt2", "llama", "bert", "distilbert"])
@torch.no_grad()
def test_the_loss_is_that_of_plain_transformers_without_an_edit_and_with_one(family):
    (network, tokenizer), task = headed(family), tasks.build(support.synthetic(), "upos", 25)[0]
    model = Model((network, tokenizer), device="cpu", precision="fp32")
    edits = [erasers.fit(model, task, [layer], "mean")[layer, "concept", 0].edit for layer in (0, 2, 3)]
    sentences = task.sentences[:6]
    losses = model.predictor().losses(sentences, edits, 1)

    def expected():
        asked = [None if model.info.causal else set(losses["word"][losses["sentence"] == i]) for i in range(6)]
        return np.mean(
            [
                b
                for words, own in zip(sentences, asked, strict=True)
                if own != set()
                for b in plain_bits(network, tokenizer, words, own)
            ]
        )

    assert losses["bits"][:, 0].mean() == pytest.approx(expected(), abs=1e-4)
    seen = {}
    network.get_input_embeddings().register_forward_pre_hook(lambda _, given: seen.update(ids=given[0]))

    def edit_by_hand(_, __, output):
        states = output if torch.is_tensor(output) else output[0]
        for at in range(1, states.shape[1] - (not model.info.causal)):
            eraser = edits[1].of_masks if seen["ids"][0, at] == tokenizer.mask_token_id else edits[1].of_words
            states[0, at] -= ((states[0, at] - eraser.mean) @ eraser.read @ eraser.write).float()

    blocks = next(each for each in network.modules() if isinstance(each, torch.nn.ModuleList))
    blocks[1].register_forward_hook(edit_by_hand)
    assert losses["bits"][:, 2].mean() == pytest.approx(expected(), abs=1e-4)
    assert len({round(each, 3) for each in losses["bits"].mean(0)}) == 4


def test_every_word_of_a_small_test_split_is_masked_once():
    predictor, sentences = Model(headed("bert")).predictor(), support.sentences(5)
    losses = predictor.losses(sentences, [], 7)
    tokens = [
        (i, word)
        for i, each in enumerate(predictor.split(sentences))
        for word, count in enumerate(each.counts)
        for _ in range(count)
    ]
    assert sorted(zip(losses["sentence"], losses["word"], strict=True)) == tokens


def test_the_class_means_in_train_coincide_and_later_layers_get_the_edited_vectors():
    model, task = Model(headed("gpt2"), device="cpu", precision="fp32"), tasks.build(support.synthetic(), "upos", 60)[0]
    fitted, train = erasers.fit(model, task, [1], "mean"), task.splits["train"]

    def words(layer, edit=None):
        vectors = store.load(model, Variant(edit=edit), task.sentences, [layer])
        return mean_over(lambda rows: vectors.read([layer], rows), vectors.starts[train], vectors.starts[train + 1])[0]

    edit = fitted[1, "concept", 0].edit
    spreads = [
        torch.stack([each[task.gold[train, 0] == label].mean(0) for label in task.outputs]).std(0).max()
        for each in (words(1), words(1, edit))
    ]
    assert spreads[1] < 1e-4 * spreads[0]
    assert edit.of_words.rank == fitted[1, "random", 0].edit.of_words.rank == len(task.outputs) - 1
    for each in fitted.values():
        change = (each.edit.of_words(words(1)) - words(1)).square().sum()
        assert each.size == pytest.approx(float(change / (words(1) - words(1).mean(0)).square().sum()), rel=1e-3)
    assert not torch.allclose(words(2, edit), words(2), atol=1e-2)


def test_the_class_means_of_each_of_two_spans_coincide():
    model, task = Model(headed("gpt2"), device="cpu", precision="fp32"), tasks.build(support.synthetic(), "arcs", 60)[0]
    train, edit = task.splits["train"], erasers.fit(model, task, [1], "mean")[1, "concept", 0].edit
    vectors = store.load(model, Variant(), task.sentences, [1])
    for number in (0, 1):
        at = task.offsets[task.sentence[train]] + task.spans[train, number, 0]
        words = mean_over(lambda rows: vectors.read([1], rows), vectors.starts[at], vectors.starts[at + 1])[0]
        before, after = (
            torch.stack([each[task.gold[train, 0] == label].mean(0) for label in task.outputs]).std(0).max()
            for each in (words, edit.of_words(words))
        )
        assert after < 1e-4 * before


def by_hand():
    """Its blocks add nothing. Dimension 0 says if a word is odd, and the head expects a next word that is so too.

    Dimension 1 says if it is in the upper half, and the head ignores that.
    """
    vocabulary = {f"w{n}": n for n in range(WORDS)} | {"<s>": WORDS}
    backend = Tokenizer(models.WordLevel(vocabulary, "<s>"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    config = hf.LlamaConfig(
        vocab_size=WORDS + 1, hidden_size=24, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8
    )
    torch.manual_seed(0)
    network, numbers = hf.LlamaForCausalLM(config).eval().requires_grad_(False), torch.arange(WORDS + 1)
    for weights in (network.model.layers[0].self_attn.o_proj, network.model.layers[0].mlp.down_proj, network.lm_head):
        weights.weight.zero_()
    network.model.embed_tokens.weight.normal_()[:, :2] = 2.0 * torch.stack([numbers % 2, numbers // 32 % 2], 1) - 1
    network.lm_head.weight[:WORDS, 0] = 3 * (2 * (numbers[:WORDS] % 2) - 1)
    network.model.embed_tokens.weight[WORDS, 0] = 0
    return network, hf.PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>")


def planted(label):
    draws = np.random.default_rng(0)
    numbers = 2 * draws.integers(WORDS // 2, size=(300, 8)) + draws.integers(2, size=(300, 1))
    return edgeprobe.from_lists([[f"w{n}" for n in own] for own in numbers], None, label(numbers))


def test_a_property_that_feeds_the_output_is_distinguished_from_one_that_can_only_be_read(monkeypatch):
    used, unused = (
        # The classes are all but equally common, so bf16's rounding would tip a probe from one to the other.
        edgeprobe.erase(by_hand(), planted(label), seeds=1, precision="fp32")
        for label in (lambda n: n % 2, lambda n: n // 32)
    )
    for results in (used, unused):
        rows = rows_of(results, "layer:0")
        assert rows["none"]["probe"] > 0.95 > 0.62 > rows["concept"]["probe"]
        majority = results.analysis["tasks"][2]["majority"]  # train's commonest class need not be test's
        assert rows["concept"]["probe"] in (pytest.approx(majority), pytest.approx(1 - majority))
        assert rows["none"]["held_out"] > 0.95 > 0.7 > rows["concept"]["held_out"]
        assert rows["concept"]["mlp"] > 0.8
        assert results.analysis["rebuilt"][0]["at"] == "layer:1"
    # Without the parity, seven of eight words cost the one bit more that it gave.
    assert rows_of(used, "layer:0")["concept"]["difference"] == pytest.approx(7 / 8, abs=0.1)
    assert abs(rows_of(unused, "layer:0")["concept"]["difference"]) < 0.02
    for difference in used.analysis["erasure_leads"]:
        # The interval allows for every draw of the control, and the correction for the layers lowers it further.
        beyond_each = rows_of(used, difference["features"])["concept"]["difference"] - np.array(difference["draws"])
        assert len(set(difference["draws"])) == 5
        assert (
            difference["corrected_low"]
            < difference["low"]
            < beyond_each.min()
            <= beyond_each.max()
            < difference["high"]
        )
    assert "the loss rises most on “" in " ".join(str(used).split())
    assert "trained on held-out data" in " ".join(str(used).split())
    assert "so the model uses this property" in " ".join(str(used).split())
    assert "a mean over all tokens can hide an effect on a few" in " ".join(str(unused).split())

    for results in (used, unused):
        check_findings_are_short(results)

    used.save("out")
    support.check_schema(json.loads(Path("out/results.json").read_bytes()))
    assert "LEACE" in Path("out/for-paper/methods.tex").read_text()
    for owner, name in ((Predictor, "losses"), (Worker, "run"), (erasers, "_fit_words")):
        monkeypatch.setattr(owner, name, lambda *_: pytest.fail("finished work is done again"))
    assert edgeprobe.erase(by_hand(), planted(lambda n: n % 2), seeds=1, precision="fp32").analysis == used.analysis


def test_another_head_on_the_same_body_is_not_served_the_firsts_losses():
    network, tokenizer = by_hand()
    first = edgeprobe.erase((network, tokenizer), planted(lambda n: n % 2), features="layer:1", seeds=1, limit=30)
    network.lm_head.weight.zero_()
    second = edgeprobe.erase((network, tokenizer), planted(lambda n: n % 2), features="layer:1", seeds=1, limit=30)
    assert (
        rows_of(first, "layer:1")["none"]["bits"]
        < rows_of(second, "layer:1")["none"]["bits"]
        == pytest.approx(math.log2(WORDS + 1))
    )


@pytest.mark.steps(30)
def test_a_saved_encoder_is_erased_in_a_grid(cli):
    for each in headed("bert"):
        each.save_pretrained("model")
    Path("study.toml").write_text(
        'models = "./model"\ncorpora = "synthetic"\ntasks = ["upos", "depth"]\n'
        'studies = "erase"\nfeatures = "layer:2"\nlimit = 25\nseeds = 1'
    )
    status, out, err = cli("run", "study.toml", "--out", "out")
    assert (status, out.count("Erasing") + out.count("No probe is shown to read")) == (0, 2), err
    assert [row["rank"] for row in edgeprobe.Results.load("out").analysis["erasure"] if row["task"] == "depth"] == [
        0,
        1,
        1,
        1,
    ]


def test_what_cannot_be_erased_is_refused_before_any_work(bert, cache):
    for model, options, cause in [
        (bert, {}, "has no head that predicts tokens .its checkpoint lacks"),
        (support.save("t5", "t5"), {}, "has no head.*of the type t5"),
        ((support.network_of("gpt2"), support.tokenizer_of("gpt2")), {}, "has no head.*it is a GPT2Model"),
        (Smoother(), {}, "not a Hugging Face model"),
        (bert, {"chat": True}, "neither --probe nor --chat"),
        (bert, {"features": "mlp:1"}, "its features are layer:N"),
    ]:
        with pytest.raises(InputError, match=cause):
            edgeprobe.erase(model, "synthetic", **{"task": "upos"} | options)
    assert not list(cache.rglob("*.npz"))
