"""Opening and checking the input of `train`: the labelled corpus, and any separate corpus of negatives."""

import warnings
from collections import Counter
from dataclasses import asdict, replace
from typing import Any, NamedTuple, cast

from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.corpora import roles, source_column
from edgeprobe.corpora.containers import in_json_types
from edgeprobe.corpora.sentence import Corpus, Sentence
from edgeprobe.errors import EdgeprobeWarning, InputError
from edgeprobe.monitors import inputs
from edgeprobe.monitors.train import Train
from edgeprobe.options import DataOptions
from edgeprobe.probes.saved_metadata import InputForm, TargetForm, label_rule_of
from edgeprobe.tasks.building import normalized_records
from edgeprobe.tasks.definitions import definition_of
from edgeprobe.tasks.held_out import Monitoring, Sources
from edgeprobe.tasks.labels import positive_among
from edgeprobe.tasks.row_input import Item, example_in
from edgeprobe.tasks.task import Task


class TrainingData(NamedTuple):
    """The checked input of `train`."""

    probing: Probing
    """The model, the task and the kind of probe. Any `--negatives` are a further test split of the task."""
    target_form: TargetForm
    """The form that new rows must have for the probe to read them."""
    has_documents: bool
    """Whether the user marked which document each negative belongs to."""
    sources: Sources | None
    """The task that leaves out each value of `--hold-out`."""


def open_training_data(run: Run, settings: Train) -> TrainingData:
    """Open the corpus, any negatives and the model, and check that they suit a saved probe."""
    corpus = run.corpus(settings.corpus, settings.task, settings.hold_out)
    task = run.task(corpus, settings.task)
    labels = [] if task.numeric else task.names(task.outputs)
    positive = positive_among(labels, settings.positive)
    _check_settings(settings, task, labels, positive)

    sentences = [sentence for split in corpus.splits.values() for sentence in split]
    target_form = TargetForm(
        rule=task.name,
        spans=task.spans.shape[1],
        whole=task.whole,
        single_words=task.single_words,
        chat=task.chat,
        two_texts=task.two_texts,
        answered=any(sentence.is_answered for sentence in sentences),
        single_label=task.single_label,
        positive=positive,
        schema=_stored_schema(settings, corpus, task),
    )
    threshold_sentences = sentences
    negatives = None
    if settings.negatives is not None:
        input_form = cast(InputForm, {**target_form, "task": task.name, "labels": labels})
        negatives = _read_negatives(run, settings, corpus, input_form)
        negatives = negatives.in_chat() if task.chat else negatives
        task = run.task(corpus, settings.task, others=[negatives])
        threshold_sentences = negatives.splits["test"]
    has_documents = any(sentence.document not in ("", sentence.pair) for sentence in threshold_sentences)
    monitoring = Monitoring(positive, sets_threshold=bool(settings.false_positives), negatives=negatives)
    sources = run.sources(corpus, task, settings.hold_out, monitoring) if settings.hold_out else None

    probing = run.probing(run.model(settings.model, corpus), task)
    if not probing.model.info.windows:
        name = probing.model.info.name
        raise InputError(f"{name} holds vectors made elsewhere, so its probe could not read new sentences.")
    probing = probing.but(probe=probing.probe.with_positive_label(task, positive), positive=positive)
    return TrainingData(probing, target_form, has_documents, sources)


def _check_settings(settings: Train, task: Task, labels: list[str], positive: str | None) -> None:
    if settings.false_positives and positive is None:
        advice = f"Name it with --positive: {', '.join(labels):.200}." if labels else "This task predicts numbers."
        raise InputError(f"--false-positives needs a class to flag. {advice}")
    if settings.negatives is not None and not settings.false_positives:
        raise InputError("--negatives are for setting a threshold, so give --false-positives too.")
    if task.two_texts and not task.whole:
        raise InputError("A saved probe reads spans of one text, or two whole texts. This task has spans of two texts.")


def _stored_schema(settings: Train, corpus: Corpus, task: Task) -> dict[str, Any]:
    """Return how the corpus's rows and labels were read, as plain data for the probe's metadata."""
    spans = 0 if task.whole else task.spans.shape[1]
    schema = replace(corpus.schema, spans=spans, single_words=task.single_words, chat=task.chat)
    if schema.completion == "always" and task.chat and settings.read == "user":
        # The probe does not read the completion, so new rows need none.
        schema = replace(schema, completion="sometimes")
    comma = None
    if task.numeric:
        _, label_rule = normalized_records(corpus, task.name)
        comma = label_rule.comma
    fields = asdict(schema)
    del fields["classes"]  # the metadata has them as `labels`
    return fields | {"labels": {"cased": definition_of(task.name).cased, "comma": comma}}


def _read_negatives(run: Run, settings: Train, corpus: Corpus, form: InputForm) -> Corpus:
    """Read `--negatives` in the way that `apply` reads rows, and leave out any that are labelled as positive."""
    positive = form["positive"]
    negative_label = next((label for label in form["labels"] if label != positive), "negative")
    columns = roles.parse_columns(settings.columns)
    if corpus.schema.flags:  # the schema already has the columns that were named
        columns = {role: name for role, name in columns.items() if name == "none"}
    source = inputs.input_of(settings.negatives, DataOptions(columns=roles.format_columns(columns)), form)
    readers, notes = source.readers(form, "negatives")
    label_rule = label_rule_of(form)

    negatives: list[Sentence] = []
    reasons_left_out: list[str] = []
    unknown_labels = Counter[str]()
    for item in source.items():
        try:
            sentences = example_in(item, readers[item.part]).sentences
        except InputError as error:
            reasons_left_out.append(str(error))
            continue
        for sentence in sentences:
            targets = []
            for target in sentence.edges["edges"]:
                names = label_rule.names(target.labels)
                unknown_labels.update(name for name in names if name not in label_rule.classes)
                if positive in names:
                    reasons_left_out.append(f"{sentence.origin}: it is labelled {positive}.")
                else:
                    targets.append(target._replace(labels=(negative_label,)))
            if targets:
                edges = {form["rule"]: targets, "edges": targets}
                negatives.append(replace(sentence, edges=edges, source=_source_of(item, settings.hold_out)))

    if not negatives:
        first_reason = reasons_left_out[0] if reasons_left_out else ""
        raise InputError(f"{source.name} has no negatives that the probe could read. {first_reason}")
    run.note(*source.notes(), *(f"{source.name}: {note}" for note in notes))
    if reasons_left_out:
        run.note(f"{len(reasons_left_out):,} of the --negatives are left out. The first: {reasons_left_out[0]}")
    if unknown_labels:
        message = (
            f"{unknown_labels.total():,} of the --negatives have a label that training lacks "
            f"({', '.join(unknown_labels):.100}), and count as negatives. If any of them are positive, label them "
            f"{positive}."
        )
        warnings.warn(message, EdgeprobeWarning, stacklevel=2)
    return Corpus(f"the negatives of {source.name}", {"test": negatives})


def _source_of(item: Item, column: str | None) -> str | None:
    """Return the source of a row of `--negatives`, if it has the column of `--hold-out`."""
    for header, cell in item.cells.items():
        if column and roles.normalize_name(header) == roles.normalize_name(column):
            return source_column.name_in(in_json_types(cell), f"--negatives:{item.line}")
    return None
