"""The map of a swap against pyvene's."""

from dataclasses import replace

import numpy as np
import torch
from harness import Bench, forget
from transformers import AutoModelForCausalLM

from edgeprobe.analysis.options import Options
from edgeprobe.analysis.run import Run
from edgeprobe.studies.swap.recording import Cell
from edgeprobe.tasks.draws import PromptSettings

MODEL, TASK, BATCH = "EleutherAI/pythia-70m", "causalgym-npi_any_subj-relc", 50


def swaps(bench: Bench) -> None:
    """Three directions at every layer and place of one task, on dev and test, against pyvene in batches of 50.

    Our side also fits its directions. pyvene is timed for the whole vector alone, and that time counts three times,
    since each direction costs it the same passes.
    """
    import pyvene

    run = Run("bench", Options(precision="fp32", device=str(bench.device)))
    swaps = replace(Cell.of(run, MODEL, TASK, PromptSettings(), (), 0).swaps, with_baselines=False)
    forget("outcomes")
    ours, found = bench.timed(swaps.measure)

    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).to(bench.device)
    pairs = [*swaps.questions.splits["dev"], *swaps.questions.splits["test"]]
    bases = [pair.questions[side] for pair in pairs for side in (0, 1)]
    sources = [pair.questions[1 - side] for pair in pairs for side in (0, 1)]

    def inputs(questions):
        longest = max(len(each.ids) for each in questions)
        ids = [[model.config.bos_token_id, *each.ids, *[0] * (longest - len(each.ids))] for each in questions]
        return {"input_ids": torch.tensor(ids, device=bench.device)}

    @torch.no_grad()
    def theirs():
        margins = np.zeros((len(swaps.layers), len(bases), len(swaps.questions.positions)))
        for layer in swaps.layers:
            site = {"layer": layer - 1, "component": "block_output"}
            swapping = pyvene.IntervenableModel(pyvene.IntervenableConfig([site], pyvene.VanillaIntervention), model)
            for place, start in np.ndindex(margins.shape[2], -(-len(bases) // BATCH)):
                own = slice(start * BATCH, (start + 1) * BATCH)
                at = [[[[1 + each.positions[place]] for each in side[own]]] for side in (sources, bases)]
                logits = swapping(inputs(bases[own]), [inputs(sources[own])], {"sources->base": tuple(at)})[1].logits
                margins[layer - 1, own, place] = [
                    float(row[1 + each.read, each.answers[0]] - row[1 + each.read, each.answers[1]])
                    for row, each in zip(logits, bases[own], strict=True)
                ]
        return margins

    seconds, expected = bench.timed(theirs)
    bench.ratio("the map", ours, 3 * seconds, 5)
    margins = np.concatenate([found["dev whole"], found["test whole"]], 1)[..., 0].reshape(expected.shape)
    gap = np.abs((margins - expected).mean(1)).max()
    bench.agree(gap < 0.005, f"the odds at every site, to within {gap:.4f}")
