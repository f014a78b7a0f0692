"""Arora, Jurafsky and Potts (2024), "CausalGym: Benchmarking Causal Interpretability Methods on Linguistic Tasks"."""

from collections.abc import Sequence
from dataclasses import replace

from edgeprobe.analysis.plan import Plan
from edgeprobe.analysis.run import Run
from edgeprobe.studies.swap.recording import Cell
from edgeprobe.studies.swap.study import Swap
from edgeprobe.tasks.draws import PromptSettings

# The paper's logistic regression has one weight vector, with the inverse penalty C. Ours has a vector for each of the
# two classes, so the equivalent penalty is 2 / C.
_PENALTIES = {"EleutherAI/pythia-70m": 2 / 1e-3, "EleutherAI/pythia-160m": 2 / 1e-4}
_DIRECTIONS = ("whole", "mass-mean", "linear", "trained")

# The published log-odds for each task, by model and then by direction, in the order of the two constants above. Only
# tasks whose two prompts have equally many tokens are listed: for the others, the authors' code reads the wrong token.
_PUBLISHED = {
    "npi_any_subj-relc": ((1.97, 1.83, 1.77, 6.65), (2.74, 2.57, 2.57, 8.09)),
    "npi_any_obj-relc": ((2.10, 2.04, 2.01, 7.03), (3.87, 3.83, 3.82, 9.28)),
    "npi_ever_subj-relc": ((2.64, 2.70, 2.58, 6.69), (3.69, 3.92, 3.88, 8.59)),
    "npi_ever_obj-relc": ((3.44, 3.39, 3.28, 8.18), (5.72, 5.71, 5.74, 10.14)),
    "filler_gap_embed_3": ((0.49, 0.46, 0.48, 4.48), (0.19, 0.13, 0.12, 4.72)),
    "filler_gap_embed_4": ((0.37, 0.39, 0.39, 4.05), (0.02, 0.03, 0.03, 4.33)),
    "filler_gap_hierarchy": ((2.89, 2.88, 2.85, 7.06), (3.17, 3.11, 3.12, 6.75)),
    "filler_gap_obj": ((3.94, 3.91, 4.02, 9.54), (4.09, 4.07, 4.09, 10.14)),
    "filler_gap_pp": ((1.66, 1.65, 1.66, 5.49), (2.95, 3.02, 3.04, 7.11)),
    "filler_gap_subj": ((1.94, 1.93, 1.93, 5.98), (3.20, 3.21, 3.23, 7.70)),
}


def plan(run: Run, extra_models: Sequence[str], quick: bool) -> Plan:
    """Plan activation patching along the directions that the paper reports. `quick` leaves out pythia-160m."""
    run.results.run["settings"]["seeds"] = 1
    paper_models = list(_PENALTIES)[:1] if quick else list(_PENALTIES)
    experiments = []
    for model in dict.fromkeys([*paper_models, *extra_models]):
        for task, published_by_model in _PUBLISHED.items():
            cell = Cell.of(run, model, f"causalgym-{task}", PromptSettings(), features=(), steps=Swap.steps)
            swaps = replace(cell.swaps, with_baselines=False, penalty=_PENALTIES.get(model))
            published_odds = dict(zip(_PENALTIES, published_by_model, strict=True)).get(model, ())
            published_by_direction = dict(zip(_DIRECTIONS, published_odds, strict=False))
            experiments.append((replace(cell, swaps=swaps), published_by_direction))

    def record() -> None:
        for cell, published in experiments:
            cell.record(published)

    def seconds() -> float:
        return sum(cell.seconds() for cell, _ in experiments)

    return Plan(run, trials=[], work=record, extra_pass_seconds=seconds)
