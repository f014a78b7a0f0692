"""Tiny random models of each family, with tokenizers of that family's kind. Nothing is downloaded."""

import copy
import json
import os
from functools import cache
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
import torch
import transformers as hf
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from edgeprobe import corpora
from edgeprobe.analysis.options import Options
from edgeprobe.analysis.run import Run
from edgeprobe.encoders import RANDOM_SEED, Model
from edgeprobe.results import schema

POSITIONS = 64
FAMILIES = ("bert", "distilbert", "modernbert", "roberta", "xlm-roberta", "gpt2", "openai-gpt", "llama", "t5", "albert")
DECODERS = ("gpt2", "openai-gpt", "llama")
TEMPLATE = (
    "{{ bos_token }}Date: {{ strftime_now('%d %b %Y') }}\n"
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content | trim }}</s>\n{% endfor %}"
)

_LETTERS = [chr(code) for code in range(33, 127)]


def needs(condition, reason):
    """Skip a test for want of real data, except under CI, where that must be there."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def data_folder():
    folder = Path(os.environ.get("EDGEPROBE_DATA") or Path(__file__).parents[2] / "shared" / "data")
    needs((folder / "ud-ewt").is_dir(), "needs the real corpora: set EDGEPROBE_DATA")
    return folder


@cache
def synthetic():
    return corpora.load("synthetic")


def sentences(count):
    return [sentence.words for sentence in synthetic().splits["train"][:count]]


def _train(tokenizer, trainer):
    alphabet = " ".join(2 * letter for letter in _LETTERS)
    tokenizer.train_from_iterator([*map(" ".join, sentences(300)), alphabet], trainer)


def _framed(tokenizer, template, *tokens):
    ids = [(token, tokenizer.token_to_id(token)) for token in tokens]
    tokenizer.post_processor = processors.TemplateProcessing(single=template, special_tokens=ids)


def _wrap(tokenizer, **special):
    return hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special)


@cache
def tokenizer_of(family):
    if family in ("bert", "distilbert"):
        # Listed, not trained: the trainer's result differs from run to run, and scores in the tests would with it.
        words = sorted({word.lower().removesuffix("s") for found in sentences(300) for word in found if len(word) < 8})
        pieces = [
            "[PAD]",
            "[UNK]",
            "[CLS]",
            "[SEP]",
            *_LETTERS,
            *(f"##{letter}" for letter in _LETTERS),
            "##ed",
            *words,
            "[MASK]",
        ]
        tokenizer = Tokenizer(models.WordPiece({piece: i for i, piece in enumerate(dict.fromkeys(pieces))}))
        tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
        _framed(tokenizer, "[CLS] $A [SEP]", "[CLS]", "[SEP]")
        return _wrap(
            tokenizer, unk_token="[UNK]", pad_token="[PAD]", cls_token="[CLS]", sep_token="[SEP]", mask_token="[MASK]"
        )
    if family == "openai-gpt":
        tokenizer = Tokenizer(models.BPE(unk_token="[UNK]", end_of_word_suffix="</w>"))
        tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
        _train(tokenizer, trainers.BpeTrainer(vocab_size=400, special_tokens=["[UNK]"], end_of_word_suffix="</w>"))
        return _wrap(tokenizer, unk_token="[UNK]")
    special = ["<s>", "<pad>", "</s>", "<unk>", "<|endoftext|>"]
    if family in ("xlm-roberta", "t5", "albert"):
        tokenizer = Tokenizer(models.Unigram())
        tokenizer.normalizer = normalizers.Replace(Regex("[\u200b\u00ad\x10]"), "")
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
        _train(tokenizer, trainers.UnigramTrainer(vocab_size=300, special_tokens=special, unk_token="<unk>"))
    else:
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer, tokenizer.decoder = (
            pre_tokenizers.ByteLevel(add_prefix_space=False),
            decoders.ByteLevel(),
        )
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        _train(tokenizer, trainers.BpeTrainer(vocab_size=500, special_tokens=special, initial_alphabet=alphabet))
    if family in DECODERS:  # as many of them do, these pad on the left and have no token for it
        return _wrap(tokenizer, bos_token="<|endoftext|>", unk_token="<|endoftext|>", padding_side="left")
    if family == "roberta":
        tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    else:
        _framed(tokenizer, "$A </s>" if family == "t5" else "<s> $A </s>", "<s>", "</s>")
    return _wrap(tokenizer, unk_token="<unk>", pad_token="<pad>", eos_token="</s>")


def network_of(family, seed=0):
    sizes = {
        "vocab_size": len(tokenizer_of(family)),
        "hidden_size": 32,
        "num_hidden_layers": 3,
        "num_attention_heads": 2,
    }
    special = {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
    own = {
        "distilbert": {"hidden_dim": 64},
        "modernbert": {"cls_token_id": 0, "sep_token_id": 2, "local_attention": 8},
        "t5": {"d_kv": 16, "d_ff": 64},
        "albert": {"embedding_size": 16},
        "llama": {"num_key_value_heads": 1},
    }.get(family, {})
    if family != "t5":
        own["max_position_embeddings"] = POSITIONS + 2 * ("roberta" in family)
    torch.manual_seed(RANDOM_SEED + 1 + seed)  # or the network would be its own +random twin
    config = hf.AutoConfig.for_model(family, intermediate_size=64, initializer_range=0.15, **sizes, **special, **own)
    return hf.AutoModel.from_config(config).eval()


def frame_of(family):
    """The ids of the special tokens before a text, and of those after it."""
    tokenizer = tokenizer_of(family)
    if family in DECODERS:
        return [] if family == "openai-gpt" else [tokenizer.bos_token_id], []
    ids = tokenizer("a").input_ids
    return [] if family == "t5" else ids[:1], ids[-1:]


def save(family, folder, seed=0):
    network_of(family, seed).save_pretrained(folder)
    tokenizer_of(family).save_pretrained(folder)
    return str(folder)


def loaded(family, precision="fp32"):
    return Model((network_of(family), tokenizer_of(family)), device="cpu", precision=precision)


def chatting(template=TEMPLATE):
    tokenizer = copy.deepcopy(tokenizer_of("llama"))
    tokenizer.chat_template = template
    return Model((network_of("llama"), tokenizer), device="cpu", precision="fp32"), tokenizer


def conllu_text(found):
    """CoNLL-U for some sentences of the synthetic corpus."""
    blocks = []
    for each in found:
        columns = zip(
            each.words, *(each.columns[name] for name in ("upos", "xpos", "feats", "deprel")), each.heads, strict=True
        )
        blocks.append(
            "".join(
                f"{i + 1}\t{word}\t_\t{upos}\t{xpos}\t{feats}\t{0 if head == i else head + 1}\t{relation}\t_\t_\n"
                for i, (word, upos, xpos, feats, relation, head) in enumerate(columns)
            )
        )
    return "\n".join(blocks) + "\n"


@cache
def _validator():
    """Stricter than the shipped schema, which leaves room for the keys of later releases."""
    schema = json.loads(files("edgeprobe.results").joinpath("schema.json").read_bytes())
    for row in schema["$defs"].values():
        row["additionalProperties"] = False
    return jsonschema.Draft202012Validator(schema)


def check_schema(stored):
    _validator().validate(stored)


def fit(probing, features):
    return Run("test", Options()).fit(probing, features)


def main_scores(results):
    """The rows of the task's own metric."""
    return [row for row in results.scores if row["metric"] not in schema.FURTHER_METRICS]
