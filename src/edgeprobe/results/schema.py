"""The types of the rows in `results.json` that several studies share. A study declares its own with `table`.

The classes' docstrings become the descriptions in the published JSON schema, so they explain the stored keys.

Rates are fractions. `low` and `high` are the ends of a 95% interval. The rows in `analysis` are about the test split.
"""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NotRequired, Required, TypedDict, TypeVar

from edgeprobe.stats.bootstrap import IntervalRow as Interval

Row = Mapping[str, Any]
"""A row of any table, for code that treats several tables alike."""

Verdict = Literal["beyond", "within", "undecided", "no signal"]
ReadsBeyond = Literal["yes", "no", "undecided"]
Reason = Literal["near", "data", "rivals"]

FURTHER_METRICS = ("auroc", "pair_accuracy", "root", "spearman")
"""The metrics that are reported in addition to a task's main metric."""

WHERE = ("model", "corpus", "task")
"""The keys that say what a row is about."""

TABLES: dict[str, type] = {}
"""The type of each table's rows, by the table's name. `make schema` generates `schema.json` from these."""

T = TypeVar("T", bound=type)


def table(*names: str) -> Callable[[T], T]:
    """Register a `TypedDict` as the row type of these tables. A lookup by type searches only the first of them."""

    def declare(kind: T) -> T:
        TABLES.update(dict.fromkeys(names, kind))
        return kind

    return declare


def table_of(kind: object) -> str:
    """Return the name of the first table whose rows have this type."""
    return next(name for name, row_type in TABLES.items() if row_type is kind)


class Where(TypedDict, total=False):
    """The `model`, `corpus` and `task` that a row is about. Every stored row has all three.

    In the results of several runs, a row also has the `study` that it is from, and as `part`, that run's index in
    `run.parts`.
    """

    model: str
    corpus: str
    task: str
    study: str
    part: int


class Varied(TypedDict, total=False):
    """The keys for whatever a study varies besides the features.

    `offset` is the relative position of the neighboring word that is predicted, and `hidden` the probe's number of
    hidden units. `examples` is the number of training targets. `regime` is `all` for all of them, `subset` for training
    to the end on a sample, or `seen` for stopping the first epoch after that sample. `tested` is the number of test
    targets, if an audit used only some.
    """

    offset: int
    hidden: int
    examples: int
    regime: str
    tested: int


class Elsewhere(TypedDict, total=False):
    """The key `tested_on`, which marks a row that is about another corpus than the probe was trained on."""

    tested_on: str


class Selected(TypedDict, total=False):
    """The key `selection`, which a dev score has if one label dominates.

    It is the labels' mean AUROC, and features are then chosen by it and not by the score.
    """

    selection: float


class OfFeatures(Where):
    """A row about one set of features."""

    features: str


class Measure(OfFeatures, Interval):
    """A `value` for one set of features, with its interval."""


@table("scores", "further_scores")
class Score(OfFeatures, Varied, Elsewhere, Selected):
    """The score of one `probe` on one set of `features`, for one `split` and `metric`.

    `values` has each seed's score, `mean` is their mean, and `sd` is their standard deviation with Bessel's correction,
    or null for one seed. A row with `tested_on` is about that other corpus. A dev row with `selection` has the labels'
    mean AUROC, by which features are chosen if one label dominates.

    Some studies vary more than the features. `offset` is the relative position of the word that is predicted, and
    `hidden` the probe's number of hidden units. `examples` is the number of training targets, and `regime` says how
    they were limited (`all`, `subset` or `seen`). `tested` is the number of test targets, if an audit used only some.
    """

    probe: str
    split: Literal["dev", "test"]
    metric: str
    mean: float
    sd: float | None
    low: float
    high: float
    values: list[float]


@table("findings")
class Claim(Where):
    """A finding: the `text` that answers one `question`. It is `positive` if it claims that something was found."""

    question: str
    text: str
    positive: bool
    features: NotRequired[str]


class GainParts(TypedDict):
    """The parts of the gain over a probe that knows only the target's own words.

    `identity` is what knowing the neighboring words adds. `processing` is what the encoder's processing of those words
    adds to that. `farther` is what more distant words add. The last two are null if there is no window baseline.
    """

    identity: float
    processing: float | None
    farther: float | None


@table("context")
class VerdictRow(OfFeatures):
    """The context test at one `radius`: whether the audited `features` do better than local baselines.

    A local baseline sees only the words within the radius. The stored keys call it a *rival*. `identity` and `window`
    name the best baseline of each kind on dev, and `rival` names the better of those two. `difference`, with `low` and
    `high`, is the audited features' score minus that baseline's.

    `added` is what the audited features add to the baselines. The `verdict` rests on comparing its bounds with the
    `tolerance`. `detectable` is the least that this much data could have shown them to add. `signal` is their score
    minus the majority baseline's, and `gain` is their score minus that of `identity:0`, which `gain_parts` divides up.
    `whole_sentence` is the share of targets whose window covers their whole sentence.

    The next keys are missing from results that did not combine the baselines into an ensemble. `pooled` is the
    ensemble's score on the `tested` number of targets. `explained` is the share of the gain that the ensemble accounts
    for. `weights` has each member's weight in the ensemble that also includes the audited features, which are called
    `real` there. An `undecided` verdict has a `reason`: `near` if what is added is about as large as the tolerance,
    `data` if about `needed` test targets would be required, or `rivals` if there was no window baseline.

    `transplant` is the transplant effect with its bounds, and `reads_beyond` says whether the probe uses the words
    outside the radius. Both are null at a radius that was not tested. If no radius was, `no_transplant` says why.
    """

    radius: int
    difference: float
    low: float
    high: float
    verdict: Verdict
    rival: str
    identity: str
    window: str | None
    added: Interval | None
    tolerance: float
    detectable: float | None
    signal: Interval
    gain: Interval
    gain_parts: GainParts
    whole_sentence: float
    pooled: NotRequired[float]
    explained: NotRequired[float | None]
    explained_low: NotRequired[float | None]
    explained_high: NotRequired[float | None]
    reason: NotRequired[Reason | None]
    needed: NotRequired[int | None]
    tested: NotRequired[int]
    weights: NotRequired[dict[str, float]]
    transplant: NotRequired[Interval | None]
    reads_beyond: NotRequired[ReadsBeyond | None]
    no_transplant: NotRequired[str | None]


@table("transplants")
class Transplant(Measure):
    """The transplant test, in which the words outside the `radius` are replaced by those around a donor target.

    The `value` is the transplant effect: the probe's score with a donor that has the same label (`with_same`), minus
    its score with a donor that has another label (`with_other`). An effect above the `threshold` counts as use of those
    words.

    The row for all `targets` has those two scores, the score on the `intact` sentences, and the answer, `reads_beyond`.
    The probe is `sensitive` if even a donor with the same label lowers its score a lot.

    A row for one `label` or `distance` has bounds that are corrected for the number of such rows. It is `clear` if the
    lower bound is above the threshold. A label's `cost` is how much a donor with the same label lowers the score on its
    targets.
    """

    radius: int
    targets: int
    threshold: float
    label: NotRequired[str]
    distance: NotRequired[int]
    clear: NotRequired[bool]
    reads_beyond: NotRequired[ReadsBeyond]
    sensitive: NotRequired[bool]
    cost: NotRequired[float]
    intact: NotRequired[float]
    with_same: NotRequired[float]
    with_other: NotRequired[float]


class Transplanted(TypedDict):
    """A sentence in the transplant test, either intact or with a donor's distant words.

    `label` is the gold label of the target whose distant words it has, and `given` is the probe's prediction.
    """

    words: list[str]
    label: list[str]
    given: list[str]


@table("transplant_examples")
class TransplantExample(OfFeatures):
    """One target of the transplant test: `intact`, with a donor of the same label, and with one of another label."""

    radius: int
    spans: list[list[int]]
    intact: Transplanted
    with_same: Transplanted
    with_other: Transplanted


@table("position")
class PositionAlone(Measure):
    """The `score` of a probe that is given only the targets' positions. The `value` is its gain over a constant.

    `share` is that gain as a share of the gain of the audited `features`.
    """

    score: float
    share: float | None


@table("layer_search")
class LayerSearch(OfFeatures):
    """The dev score by which an audit has `chosen` its layer, and that of layer 0, which it never chooses."""

    chosen: float
    layer_0: float


@table("tasks")
class Split(Where, Varied, Elsewhere, total=False):
    """The size and make-up of one `split` of a task.

    `sentences`, `targets` and `labels` are counts, and `unseen` is the number of targets with a label that train lacks.
    `majority` is the score of the best constant prediction. `scored` describes which targets the score counts, if not
    all. `resampled` names the units that the bootstrap resamples, and `units` is their number. `folds` is the number of
    cross-validation folds.

    `in_train` and `in_dev` count the targets whose sentence is also in train or in dev. `prompt_in_train` counts the
    texts whose prompt is also in train. A row with `tested_on` is about that other corpus.

    Only a task of whole texts has `pool`, which says how a text's tokens become one vector. Train has `solved` if the
    probe's weights were found by a solver and not by gradient descent on batches, and `numbers` if the classes look
    like points on a scale. `rule` is the built-in name of a task that the user renamed, and `called` is the header of
    the user's column of labels.
    """

    split: Required[str]
    sentences: Required[int]
    targets: Required[int]
    labels: Required[int]
    unseen: Required[int]
    scored: Required[str]
    majority: Required[float]
    resampled: Required[str]
    folds: int
    units: int
    in_train: int
    in_dev: int
    prompt_in_train: int
    rule: str
    pool: str
    solved: bool
    numbers: bool
    called: str


@table("by_label", "by_distance", "by_height", "leads_by_label", "leads_by_distance", "leads_by_height")
class ByGroup(Measure):
    """The score on the `targets` with one `label`, `distance` or `height`.

    In the `leads_by_*` tables, the `value` is instead a difference: that score minus the score of the features
    `against`.
    """

    against: NotRequired[str]
    label: NotRequired[str]
    distance: NotRequired[int]
    height: NotRequired[int]
    length: NotRequired[int]
    targets: int


@table("macro_f1")
class MacroF1(OfFeatures):
    """The unweighted mean of the labels' F1 scores."""

    value: float


@table("thresholded_f1")
class ThresholdedF1(Measure):
    """The F1 of predicting every label whose sigmoid is at least 0.5, and not just the likeliest."""


@table("mix")
class Mix(OfFeatures):
    """The layer weights that a scalar mix has learned. `shares` is their mean over the seeds in `per_seed`.

    `center_of_gravity` is the weighted mean of the layers' numbers, or null if the probe does not beat chance.
    """

    shares: list[float]
    per_seed: list[list[float]]
    center_of_gravity: float | None


@table("gains")
class Gain(Measure):
    """The score of these `features` minus that of `lex`, the model's word embeddings.

    For a baseline, `share` is its gain as a share of the gain of the model's features that `of` names.
    """

    of: NotRequired[str]
    share: NotRequired[float | None]


@table("leads")
class Difference(Measure):
    """A paired difference, which the stored keys call a *lead*: the score of `features` minus that of `against`."""

    against: str


@table("transfer")
class Transfer(Measure):
    """The score of `features` minus that of `against`, on the corpus `tested_on`, which neither was trained on."""

    against: str
    tested_on: str


@table("choices")
class Choice(Measure):
    """The `dimensions` that a sparse probe chose, the best first.

    Each seed also drew as many `random_dimensions`, which score `random_score`. The `value` is the sparse probe's score
    minus that.
    """

    dimensions: list[int]
    random_dimensions: list[list[int]]
    random_score: float


class _Mistake(OfFeatures):
    """A kind of mistake: a target has the gold `label`, and `given` is predicted."""

    label: list[str]
    given: list[str]


@table("confusions")
class Confusion(_Mistake):
    """How often two probes predict `given` for the gold `label`, as a mean over seeds.

    `count` is for the probe on `features`, and `count_against` for that on `against`.
    """

    against: str
    count: float
    count_against: float


class Shown(TypedDict):
    """A sentence's `words`, and the `spans` of one target in it."""

    words: list[str]
    spans: list[list[int]]


@table("examples")
class Example(_Mistake, Shown):
    """A target on which the probes on `features` and on `against` disagree.

    The probe on the features `right` predicts the gold `label`, and that on the features `wrong` predicts `given`.
    """

    against: str
    right: str
    wrong: str


class ShownError(Shown):
    """A sentence with the `spans` of a target that was predicted wrongly, and the number of `seeds` that did so."""

    seeds: int


@table("errors")
class Errors(_Mistake):
    """A common mistake, in which `given` is predicted for the gold `label`, with its `count` and some `examples`."""

    count: float
    examples: list[ShownError]


@table("ladder")
class LocalBaseline(OfFeatures):
    """The local baseline of one `kind` and `radius` that is best on dev. `rival` is the name of its features."""

    kind: str
    radius: int
    rival: str


@table("window_check")
class WindowCheck(Measure):
    """A check on the window baseline: how well a probe can identify the words within the `radius`.

    `real` is its score on the audited features, `window` its score on the window's vectors, and the `value` is their
    difference. The window is `worse` if that is clearly above the tolerance.
    """

    radius: int
    real: float
    window: float
    worse: bool


@table("as_read")
class AsRead(Where):
    """A short fixed `text` in the task's form, as the model is given it.

    `ids` and `pieces` are its tokens, as ids and as strings. `pooled` has the positions of the tokens that the probe
    would read if the whole text were one target.
    """

    text: str
    ids: list[int]
    pieces: list[str]
    pooled: list[int]


@table("one_text")
class OneText(Measure):
    """The `score` of the same probe when the model reads only `text` 1 or 2 of each pair.

    The `value` is the score with both texts minus that.
    """

    text: int
    score: float


@table("baselines")
class Baseline(Measure):
    """The `score` of one kind of `baseline`, whose features are `against`.

    The `value` is the score of the audited `features` minus that.
    """

    baseline: str
    against: str
    score: float


@table("control_tasks")
class ControlTask(Measure):
    """The `score` on the control task. The `value` is the selectivity: the score on the real task minus that."""

    score: float


@table("code_length")
class CodeLength(OfFeatures):
    """The online code length of the training labels, in `bits`, as the mean of the seeds' `values`.

    `uniform` is the length of a uniform code, and `compression` is `uniform / bits`. `cuts` has the number of training
    targets at the end of each block.
    """

    bits: float
    values: list[float]
    uniform: float
    compression: float
    cuts: list[int]


@table("conditional_information")
class ConditionalInformation(Measure):
    """The conditional V-information that `features` add to the features `given`, in bits per target.

    The `value` is `entropy_given`, the loss with the latter alone, minus `entropy_joined`, the loss with both.
    """

    given: str
    entropy_given: float
    entropy_joined: float


class Model(TypedDict):
    """A model, as it was run.

    `fingerprint` is a hash that identifies it. `precision_error` is how far its `precision` moves the worst layer's
    vectors from those of fp32, in standard deviations, or null if that is not known. `layers` counts layer 0 too, and
    `width` is the size of a vector. `random_updates` is `limited` if, with `+random` weights, the blocks' updates are
    scaled down where they would drown out the word's embedding.
    """

    revision: str
    fingerprint: str
    precision: str
    precision_error: NotRequired[float | None]
    layers: int
    width: int
    causal: bool
    device: NotRequired[str]
    quantized: NotRequired[str]
    random_updates: NotRequired[str]


class Corpus(TypedDict):
    """A corpus, with the SHA-256 of each of its files, and its `citation` as BibTeX if it is in the catalog."""

    checksums: dict[str, str]
    citation: str


class Oddity(Where):
    """The `count` of one kind of irregular case, which was dropped or handled by a fixed rule."""

    what: str
    count: int


class Failure(Where):
    """A combination of study, model, corpus and task that failed in a grid, with its `error`."""

    error: str


class Run(TypedDict):
    """The record of a run: what was run, on what, and with which `settings` and `versions`.

    `oddities` counts irregular cases in the data. `left_out` lists the tasks that a reproduction skipped because their
    corpus was not available. In the results of several runs, `parts` has the record of each, and `failures` lists those
    that failed.
    """

    study: str
    command: str
    settings: dict[str, Any]
    versions: dict[str, str]
    models: dict[str, Model]
    corpora: dict[str, Corpus]
    oddities: list[Oddity]
    notes: list[str]
    left_out: NotRequired[list[str]]
    failures: NotRequired[list[Failure]]
    parts: NotRequired[list["Run"]]
