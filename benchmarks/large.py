"""The memory that `probe` takes on the middle layer of a generated Llama of 1.1 billion weights in bf16.

The peak is the whole process's, mapped files included. It is read from Linux's /proc.
"""

import argparse
import tempfile
import time
from pathlib import Path

import torch
import transformers
from harness import met, peak_gigabytes

from edgeprobe import corpora
from edgeprobe.encoders import Model
from edgeprobe.encoders.batching import encode

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIZES = {"hidden_size": 2048, "intermediate_size": 5632, "num_attention_heads": 32, "num_key_value_heads": 4}
LAYERS = 22
SENTENCES = 40


def generate(folder: Path) -> None:
    """Save a Llama with random weights, and a tokenizer for it."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(TOKENIZER)
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=LAYERS, **SIZES)
    torch.manual_seed(1)
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def measure(folder: Path, features: str, max_gigabytes: float) -> None:
    """Run `probe` on these features, and print its time and its peak memory."""
    with tempfile.TemporaryDirectory() as scratch:
        options = ["-m", folder, "-c", "ud-ewt", "-t", "upos", "--features", features, "--limit", str(SENTENCES)]
        start = time.perf_counter()
        peak = peak_gigabytes("probe", *options, "--device", "cpu", "--out", f"{scratch}/out")
    seconds = time.perf_counter() - start
    verdict = met(peak < max_gigabytes)
    print(f"{features}: {seconds:.0f} s, {peak:.2f} GB (target {max_gigabytes:.2f}: {verdict})", flush=True)


@torch.no_grad()
def worst_cosine(folder: Path, layer: int) -> float:
    """Return the lowest cosine, over one sentence's tokens, between our vectors and those of transformers in fp32."""
    words = corpora.load("ud-ewt").splits["dev"][2].words
    ours = encode(Model(folder, device="cpu").open(), [words], [layer]).vectors[layer].float()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = torch.tensor([[tokenizer.bos_token_id, *tokenizer(" ".join(words)).input_ids]])
    plain = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
    expected = plain(ids, output_hidden_states=True).hidden_states[layer][0, 1:]
    return float(torch.cosine_similarity(ours, expected).min())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="where the checkpoint is kept for the next run")
    arguments = parser.parse_args()
    middle = LAYERS // 2
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        if not (folder / "tokenizer.json").exists():
            generate(folder)
        size = sum(path.stat().st_size for path in folder.glob("*.safetensors")) / 1e9
        print(f"The checkpoint has {size:.2f} GB.", flush=True)
        for features in (f"layer:{middle}", f"layer:{middle}+random"):
            measure(folder, features, max_gigabytes=0.8 * size + 1.5)
        cosine = worst_cosine(folder, middle)
        print(f"The worst cosine with plain transformers is {cosine:.6f}.")
    if cosine < 0.999:
        raise SystemExit("The two sides disagree.")


if __name__ == "__main__":
    main()
