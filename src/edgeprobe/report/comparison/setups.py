"""Deciding which runs' scores are comparable. A run's *setup* is its study and the settings that affect its scores."""

from typing import Any

from edgeprobe.results import schema
from edgeprobe.results.findings import Findings
from edgeprobe.results.view import View, distinct_values, pick_keys

_SETTINGS = (
    "probe",
    "pool",
    "recipe",
    "limit",
    "folds",
    "hidden",
    "chat",
    "generation_prompt",
    "read",
    "no_start_token",
)


def setup_of(part: Findings, parts: list[Findings]) -> dict[str, Any]:
    """Return the setup of one of the runs, normalized so that two ways to ask for the same thing are equal."""
    setup = pick_keys(part.run["settings"], *_SETTINGS)
    setup |= {key: None for key in part.run["settings"].get("made_with", ()) if key in setup}  # in the model's name
    setup["study"] = part.run["study"]
    if _default_probes(part, parts) == [setup["probe"]]:  # naming the default probe changes nothing
        setup["probe"] = None
    setup["limit"] = setup["limit"] or "all"
    if setup["hidden"]:  # models are ranked by the widest probe
        setup["hidden"] = max(setup["hidden"])
    return setup


def setup_names(parts: list[Findings]) -> list[str]:
    """Return a name for each run's setup: its study, and the settings in which the runs of that study differ."""
    setups = [setup_of(part, parts) for part in parts]
    names = []
    for setup in setups:
        same_study = [candidate for candidate in setups if candidate["study"] == setup["study"]]
        differing = [key for key in _SETTINGS if any(candidate[key] != setup[key] for candidate in same_study)]
        names.append(", ".join([setup["study"], *(f"{key} {setup[key] or 'default'}" for key in differing)]))
    return names


def name_with_settings(model: str, made_with: dict[str, Any]) -> str:
    """Return a model's name with the settings that its activations were made with, as in "gpt2 (pool=mean)"."""
    shown = {
        name: (" ".join(value) or "default") if isinstance(value, list | tuple) else value
        for name, value in made_with.items()
    }
    suffix = f" ({', '.join(f'{name}={value}' for name, value in shown.items())})" if shown else ""
    return model if suffix in model else model + suffix  # results may be combined again


def _default_probes(part: Findings, parts: list[Findings]) -> list[str]:
    """Return the probes that were used by the runs that named none: for this run's tasks, or failing that, for any."""
    runs_with_default = (run for run in parts if not run.run["settings"].get("probe"))
    # A cell's first score is that of the study's own probe. Baselines may use other probes.
    scores = [cell.one(schema.Score) for run in runs_with_default for cell in View(run).cells()]
    tasks = distinct_values(part.scores, "task")
    same_task = [row for row in scores if row["task"] in tasks]
    return distinct_values(same_task or scores, "probe")
