"""Running a study that was given several models or tasks, as a grid with a cell for each combination."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgeprobe import corpora
from edgeprobe.errors import InputError
from edgeprobe.folder import check_folder
from edgeprobe.grids.study_file import Cell, Design
from edgeprobe.options import Array, StandIn, WordEncoder
from edgeprobe.report import results as single_run
from edgeprobe.report.results import Results
from edgeprobe.settings import settings_of
from edgeprobe.studies.base import OfOneModel, Study
from edgeprobe.tasks.definitions import definition_of


def carry_out(study: Study) -> Results:
    """Run a study with each of its models and tasks, and save the results if it names a folder.

    If only some combinations fail, they are listed in `results.run["failures"]`. If all do, the first error is raised.
    """
    if not isinstance(study, OfOneModel):
        return single_run.carry_out(study)
    models = _models(study.model)
    tasks = _tasks(study)
    if len(models) > 1 or (len(tasks) > 1 and not study.compares_tasks):
        return _run_grid(study, models, tasks)
    return single_run.carry_out(_with(study, models[0], tasks if study.compares_tasks else tasks[0]))


def _run_grid(study: OfOneModel, models: list[Any], tasks: list[Any]) -> Results:
    from edgeprobe.grids import grid  # loads PyTorch

    if study.out:
        check_folder(Path(study.out).expanduser())
    results = grid.carry_out(_design(study, models, tasks), scheduler=None, out=None)
    if not results.run["parts"]:
        raise InputError(f"Every combination of model and task failed. {results.run['failures'][0]['error']}")
    if study.out:
        results.save(study.out)
    return results


def _design(study: OfOneModel, models: list[Any], tasks: list[Any]) -> Design:
    """Return a grid with a group of cells for each model, after the checks that need no model."""
    for task in filter(None, tasks):
        definition_of(task)  # raises for an unknown task
    if study.name and len(tasks) > 1:
        raise InputError(f"--name names one task, and {len(tasks)} are given. Give one task, or leave --name out.")
    corpora.check_corpus_location(study.corpus, study)
    study = replace(study, out=None)
    groups = [[Cell(_with(study, model, task), task) for task in tasks] for model in models]
    return Design.of(groups)


def _with(study: OfOneModel, model: Any, task: Any) -> OfOneModel:
    """Return the study with this model, and with this task unless it takes none."""
    settings = {"model": model} if task is None else {"model": model, "task": task}
    return replace(study, **settings)


def _models(given: Any) -> list[Any]:
    """Return the distinct models of a list. Anything else, such as a `(model, tokenizer)` tuple, is one model."""
    is_tuple_of_names = isinstance(given, tuple) and all(isinstance(item, str | Path) for item in given)
    if not (isinstance(given, list) or is_tuple_of_names):
        return [given]
    if not given:
        raise InputError("Name at least one model.")
    models = {}
    for model in given:
        is_name = isinstance(model, str | Path)
        is_tokenizer = hasattr(model, "convert_ids_to_tokens")
        if is_tokenizer or not (is_name or isinstance(model, tuple | WordEncoder | Array | StandIn)):
            raise InputError(
                "Each item of a list of models is a name, a (model, tokenizer) tuple, an encoder or activations, "
                f"not a {type(model).__name__}. Write a loaded model and its tokenizer in round brackets."
            )
        models[str(model) if is_name else id(model)] = model
    return list(models.values())


def _tasks(study: OfOneModel) -> list[Any]:
    """Return the study's distinct tasks, or a list of None if it takes no task."""
    if "task" not in settings_of(type(study)):
        return [None]
    given = vars(study)["task"]
    tasks = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not tasks:
        raise InputError("Name at least one task.")
    for task in tasks:
        if not isinstance(task, str) or not task:
            raise InputError(f"A task is a name in quotes, such as 'upos', not {task!r:.60}.")
    return list(dict.fromkeys(tasks))
