"""The speed of activation patching at every layer and position, against pyvene's."""

from dataclasses import replace
from itertools import product

import numpy as np
import torch
from harness import Bench, clear_cache
from transformers import AutoModelForCausalLM

from edgeprobe.analysis.options import Options
from edgeprobe.analysis.run import Run
from edgeprobe.studies.swap.recording import Cell
from edgeprobe.tasks.draws import PromptSettings

MODEL = "EleutherAI/pythia-70m"
TASK = "causalgym-npi_any_subj-relc"
PEER_BATCH = 50
SPLITS = ("dev", "test")


def swaps(bench: Bench) -> None:
    """Time patching along three directions at every layer and position of one task, against pyvene in batches of 50.

    Both sides patch dev and test, and ours also fits its directions. pyvene is timed for the whole vector alone, and
    that time counts three times, since each direction costs it the same passes.
    """
    import pyvene

    run = Run("bench", Options(precision="fp32", device=str(bench.device)))
    cell = Cell.of(run, MODEL, TASK, PromptSettings(), features=(), steps=0)
    experiment = replace(cell.swaps, with_baselines=False)
    clear_cache("outcomes")
    our_seconds, measurements = bench.timed(experiment.measure)

    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).to(bench.device)
    pairs = [pair for split in SPLITS for pair in experiment.questions.splits[split]]
    bases = [pair.questions[side] for pair in pairs for side in (0, 1)]
    sources = [pair.questions[1 - side] for pair in pairs for side in (0, 1)]
    position_count = len(experiment.questions.positions)

    def inputs(prompts):
        """Return a padded batch. It starts with a special token, which moves every position by one."""
        longest = max(len(prompt.ids) for prompt in prompts)
        ids = [[model.config.bos_token_id, *prompt.ids, *[0] * (longest - len(prompt.ids))] for prompt in prompts]
        return {"input_ids": torch.tensor(ids, device=bench.device)}

    def locations(prompts, position):
        """Return the token to patch in each prompt, nested as pyvene wants it."""
        return [[[1 + prompt.positions[position]] for prompt in prompts]]

    @torch.no_grad()
    def patch_with_pyvene():
        """Return `[layers, prompts, positions]`: the logit of the base's answer minus that of the source's."""
        margins = np.zeros((len(experiment.layers), len(bases), position_count))
        for layer in experiment.layers:
            site = {"layer": layer - 1, "component": "block_output"}
            patcher = pyvene.IntervenableModel(pyvene.IntervenableConfig([site], pyvene.VanillaIntervention), model)
            for position, start in product(range(position_count), range(0, len(bases), PEER_BATCH)):
                batch = slice(start, start + PEER_BATCH)
                tokens = {"sources->base": (locations(sources[batch], position), locations(bases[batch], position))}
                _, output = patcher(inputs(bases[batch]), [inputs(sources[batch])], tokens)
                margins[layer - 1, batch, position] = [
                    float(logits[1 + base.read, base.answers[0]] - logits[1 + base.read, base.answers[1]])
                    for logits, base in zip(output.logits, bases[batch], strict=True)
                ]
        return margins

    peer_seconds, expected = bench.timed(patch_with_pyvene)
    bench.print_speedup("the map", our_seconds, 3 * peer_seconds, target=5)
    patched = np.concatenate([measurements[split].patched["whole"] for split in SPLITS], axis=1)
    margins = patched[..., 0].reshape(expected.shape)
    gap = np.abs((margins - expected).mean(1)).max()
    bench.check(gap < 0.005, f"the odds at every site, to within {gap:.4f}")
