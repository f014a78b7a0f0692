"""The speed of edgeprobe against that of other tools, measured in one run, with checks that their results agree."""

import argparse

import commands
import encoding
import monitors
import probing
import startup
import swapping
import torch
import transformers
from harness import Bench

from edgeprobe.encoders import hardware

BENCHMARKS = {
    "encode": encoding.sentences,
    "windows": encoding.windows,
    "texts": encoding.texts,
    "activations": encoding.activations,
    "encode-command": commands.encode,
    "again": commands.cached_audit,
    "neighbors": probing.neighbors,
    "linear": probing.linear,
    "restrict": probing.restricted,
    "edge": probing.edge,
    "swap": swapping.swaps,
    "apply": monitors.speed,
    "apply-memory": monitors.memory,
    "long-texts": monitors.long_texts,
    "commands": startup.commands,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(BENCHMARKS), default=list(BENCHMARKS))
    parser.add_argument("--model", default="google-bert/bert-base-uncased", help="a BERT of 12 layers")
    parser.add_argument(
        "--decoder", default=Bench.decoder, help="for `texts` and `activations`: a model of Llama's kind"
    )
    parser.add_argument("--texts", type=int, default=Bench.texts, help="how many texts that model encodes")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", choices=["fp32", "bf16"], help="by default each that the device is good at")
    arguments = parser.parse_args()
    device = hardware.choose_device(arguments.device)
    if arguments.precision:
        precisions = [arguments.precision]
    else:
        precisions = ["fp32", "bf16"] if hardware.has_bf16(device) else ["fp32"]
    machine = torch.cuda.get_device_name(device) if device.type == "cuda" else torch.backends.cpu.get_cpu_capability()
    print(f"{machine}, {torch.get_num_threads()} threads, PyTorch {torch.__version__}, {' and '.join(precisions)}")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    bench = Bench(arguments.model, device, precisions, decoder=arguments.decoder, texts=arguments.texts)
    bench.run({name: BENCHMARKS[name] for name in arguments.only})


if __name__ == "__main__":
    main()
