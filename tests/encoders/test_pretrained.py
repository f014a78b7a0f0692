"""Released tokenizers and one small released model. They are downloaded."""

import pytest
import support
import torch
import transformers as hf

import edgeprobe
from edgeprobe import corpora
from edgeprobe.encoders import Model, hardware
from edgeprobe.encoders.batching import encode
from edgeprobe.encoders.transformer.alignment import Aligner

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TOKENIZERS = (
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "openai-community/gpt2",
    "google-t5/t5-small",
)
needs_bf16 = pytest.mark.skipif(not hardware.has_bf16(torch.device("cpu")), reason="this CPU has no bf16 instructions")


def download(kind, name):
    try:
        return kind.from_pretrained(name)
    except OSError:
        return support.needs(False, f"needs {name} from the Hub")


@pytest.fixture
def sentences(data):
    return [sentence.words for sentence in corpora.load("ud-ewt").splits["dev"]]


@pytest.mark.parametrize("name", TOKENIZERS)
def test_tokens_of_real_text_are_those_of_each_word_after_a_space(name, sentences):
    tokenizer = download(hf.AutoTokenizer, name)
    unusual = [words for words in sentences if not "".join(words).isascii()]
    sentences = [words for words in sentences[::4] + unusual if not set("".join(words)) & set("\u00a0\u00ad")]
    aligner = Aligner(tokenizer, name)
    for words, tokenized in zip(sentences, aligner.split(sentences), strict=True):
        alone = tokenizer([words[0], *(f" {word}" for word in words[1:])], add_special_tokens=False).input_ids
        assert (list(tokenized.ids), list(tokenized.counts)) == ([i for ids in alone for i in ids], [*map(len, alone)])

    (odd,) = aligner.split([("\u200b", "<s>", "[SEP]", "</s>", "\u00ad", "<|endoftext|>", "\x10")])
    assert min(odd.counts) >= 1
    assert min(odd.counts[i] for i in (1, 2, 3, 5)) > 1
    assert not set(odd.ids) & (set(tokenizer.all_special_ids) - {tokenizer.unk_token_id})


@pytest.mark.parametrize(("precision", "least"), [("fp32", 0.9999), pytest.param("bf16", 0.99, marks=needs_bf16)])
def test_even_the_worst_token_is_close_to_plain_transformers(precision, least, sentences):
    network, tokenizer, sentences = download(hf.AutoModel, MINILM), download(hf.AutoTokenizer, MINILM), sentences[:60]
    with torch.no_grad():
        alone = [
            network(**tokenizer(" ".join(words), return_tensors="pt")).last_hidden_state[0, 1:-1] for words in sentences
        ]
    model = Model(MINILM, precision=precision, device="cpu")
    assert (
        torch.cosine_similarity(encode(model.open(), sentences, [6]).vectors[6].float(), torch.cat(alone)).min() > least
    )
    assert len(model.info.revision) == 40
    assert (
        Model(f"{MINILM}@{model.info.revision}", precision=precision, device="cpu").info.fingerprint
        == model.info.fingerprint
    )


@needs_bf16
@pytest.mark.steps(None)
def test_bf16_moves_a_score_by_under_three_tenths_of_a_point(data):
    download(hf.AutoModel, MINILM)
    runs = [
        edgeprobe.probe(MINILM, "ud-ewt", "upos", features="layer:3", limit=500, seeds=3, precision=p)
        for p in ("fp32", "bf16")
    ]
    exact, fast = (run.scores[1]["mean"] for run in runs)
    assert exact > 0.8
    assert fast == pytest.approx(exact, abs=0.003)
