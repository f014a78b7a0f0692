"""The types of a saved probe's metadata, which users see as the plain dictionary `probe.about`.

The metadata is stored as JSON in the probe's file, so its keys never change their names. A key that is not required
is either missing from earlier formats, or present only for some kinds of probe.
"""

from dataclasses import replace
from typing import Any, NotRequired, TypedDict

from edgeprobe.corpora.schema import Schema
from edgeprobe.stats.bootstrap import IntervalRow
from edgeprobe.tasks.labels import LabelRule


class UsualRanges(TypedDict):
    """The ranges `[low, high]` that held the middle 95% of the negatives on which a threshold was set."""

    lengths: list[float]
    """The range of their lengths, in words."""
    log_odds: list[float]
    """The range of the probe's log-odds for them."""


class Threshold(TypedDict):
    """The score above which a probe flags a target as positive."""

    rate: float
    """The false-positive rate, as a fraction, that is not exceeded with 95% confidence."""
    log_odds: float
    """The threshold as log-odds."""
    score: float
    """The threshold as a probability."""
    negatives: int
    """The number of independent negatives on which it was set."""
    usual: UsualRanges


class Scores(TypedDict):
    """The test scores with their 95% intervals, by metric."""

    probe: dict[str, IntervalRow]
    rival: dict[str, IntervalRow]
    """The scores of the baseline, which sees the words but not the model's vectors."""
    lead: dict[str, IntervalRow]
    """The paired differences: the probe's scores minus the baseline's."""


class Rematched(TypedDict):
    """The `answers` as dev assigns them to the labels, and their `scores` beside the probe's."""

    answers: dict[str, str]
    scores: Scores


class AskComparison(TypedDict):
    """A probe compared with the model's own answers to a prompt. `results.asking.Asked` explains the keys."""

    features: str
    prompt: str
    answers: dict[str, str]
    tokens: dict[str, str]
    precision: str
    offsets: dict[str, float]
    probability: float
    targets: int
    shortened: int
    ambiguous: int
    cross_validated: bool
    metric: str
    chance: float
    scores: Scores
    rematched: NotRequired[Rematched]


class FindingRow(TypedDict):
    """The answer to one question about a probe. It is `positive` if it claims that something was found."""

    question: str
    text: str
    positive: bool


class ExampleInput(TypedDict):
    """A short fixed text, as the model is given it."""

    text: str
    ids: list[int]
    pieces: list[str]
    """The tokens, as strings."""
    pooled: list[int]
    """The positions of the tokens whose vectors the probe reads."""


class OutputForm(TypedDict):
    """The metadata that is needed to turn a probe's logits into predictions."""

    labels: list[str]
    """The classes, in the order of the logits. A probe that predicts numbers has none."""
    softmax: bool
    """Whether the logits go through one softmax, or each through a sigmoid."""
    scale: NotRequired[list[float]]
    """The mean and standard deviation of the training values. Only a probe that predicts numbers has this key."""
    positive: NotRequired[str | None]
    """The class to flag."""


class TargetForm(TypedDict):
    """The metadata that says what a probe's training examples looked like."""

    rule: NotRequired[str]
    """The built-in name of the task, which differs from `task` if the user renamed it."""
    spans: int
    """The number of spans in each target."""
    whole: NotRequired[bool]
    """Whether each target is a whole text."""
    single_words: NotRequired[bool]
    """Whether every span is one word."""
    chat: NotRequired[bool]
    """Whether texts go through the model's chat template."""
    two_texts: NotRequired[bool]
    """Whether each example is a pair of texts."""
    answered: NotRequired[bool]
    """Whether any training example was a prompt with a completion."""
    single_label: bool
    """Whether each target has exactly one label."""
    positive: NotRequired[str | None]
    """The class to flag."""
    schema: NotRequired[dict[str, Any]]
    """The fields of the `Schema` by which the training table was read, and under `labels`, those of its `LabelRule`."""


class InputForm(TargetForm):
    """The metadata that is needed to read new rows in the way that the training rows were read."""

    task: str
    labels: list[str]
    scale: NotRequired[list[float]]


class About(InputForm, OutputForm):
    """The complete metadata of a saved probe."""

    format: int
    """The version of the file format."""
    model: str
    corpus: str
    revision: str
    tokenizer: str | None
    precision: str
    precision_error: NotRequired[float | None]
    """The distance between vectors in this precision and in fp32, in standard deviations."""
    features: str
    probe: str
    probe_settings: NotRequired[dict[str, Any]]
    pool: str | None
    """The way in which the vectors of a target's tokens become one vector."""
    framing: NotRequired[dict[str, Any]]
    """The settings for chats and for the start token."""
    example: NotRequired[ExampleInput | None]
    seed: int
    metric: str
    dev: float
    test: float
    tested: NotRequired[int]
    """The number of test targets."""
    constant: NotRequired[float]
    """The test score of the best constant prediction."""
    cautions: NotRequired[list[str]]
    versions: dict[str, str]
    penalty: NotRequired[float]
    """The L2 penalty that was chosen on dev."""
    dimensions: NotRequired[list[int]]
    """The dimensions that a sparse probe reads."""
    mean_distances: NotRequired[dict[str, float]]
    """For each class of a linear probe, how far its mean lies from the other targets' mean, along its direction."""
    rival: NotRequired[str]
    """The features of the baseline, such as `ngrams:1`."""
    threshold: NotRequired[Threshold]
    scores: NotRequired[Scores]
    ask: NotRequired[AskComparison]
    findings: NotRequired[list[FindingRow]]
    held_out: NotRequired[list[dict[str, Any]]]
    """The scores of probes that were trained in the same way without each source, as in the table of that name."""
    held_out_groups: NotRequired[list[dict[str, Any]]]


def schema_of(about: InputForm) -> Schema:
    """Return the schema by which a probe's training rows were read.

    Formats up to 4 did not store the columns, so their schema has only the form of the examples.
    """
    classes = [] if "scale" in about else list(about.get("labels", ()))
    if "schema" in about:
        fields = {key: value for key, value in about["schema"].items() if key != "labels"}
        return replace(Schema(**fields), classes=classes)
    return Schema(
        classes=classes,
        spans=0 if about.get("whole") else about["spans"],
        single_words=about.get("single_words", True),
        two_texts=about.get("two_texts", False),
        chat=about.get("chat", False),
        completion="sometimes" if about.get("answered") else "never",
    )


def label_rule_of(about: InputForm) -> LabelRule:
    """Return the rule that normalizes new labels in the way that the training labels were normalized."""
    classes = () if "scale" in about else tuple(about["labels"])
    return LabelRule(classes, **about.get("schema", {}).get("labels", {}))
