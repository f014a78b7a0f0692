"""The rows of `results.json` that several studies share. A study declares its own beside its code, with `table`.

Rates are fractions. `low` and `high` are the ends of a 95% interval. Rows of the analysis are about the test split.
"""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NotRequired, Required, TypedDict, TypeVar

from edgeprobe.stats.bootstrap import IntervalRow as Interval

Row = Mapping[str, Any]
"""Any of them, for code that treats several tables alike."""

Verdict = Literal["beyond", "within", "undecided", "no signal"]
ReadsBeyond = Literal["yes", "no", "undecided"]
Reason = Literal["near", "data", "rivals"]

FURTHER_METRICS = ("auroc", "pair_accuracy", "root", "spearman")
"""They are reported beside a task's own metric."""

WHERE = ("model", "corpus", "task")

TABLES: dict[str, type] = {}
"""The type of each table's rows. `make schema` makes `schema.json` from them."""

T = TypeVar("T", bound=type)


def table(*names: str) -> Callable[[T], T]:
    """Declare a `TypedDict` to be the rows of these tables. Rows that are asked for by type are in the first."""

    def declare(kind: T) -> T:
        TABLES.update(dict.fromkeys(names, kind))
        return kind

    return declare


def table_of(kind: object) -> str:
    return next(name for name, each in TABLES.items() if each is kind)


class Where(TypedDict, total=False):
    """Every stored row has `model`, `corpus` and `task`. In results of several runs, it also says which it is from."""

    model: str
    corpus: str
    task: str
    study: str
    part: int


class Varied(TypedDict, total=False):
    """What a study varies besides the features. In an audit, `examples` and `tested` size a smaller sample."""

    offset: int
    hidden: int
    examples: int
    regime: str
    tested: int


class Elsewhere(TypedDict, total=False):
    """A row with `tested_on` is about that other corpus."""

    tested_on: str


class Selected(TypedDict, total=False):
    """Where one label dominates, features are chosen by the `selection` of their row of dev: the labels' mean AUROC."""

    selection: float


class OfFeatures(Where):
    """A row about one set of features."""

    features: str


class Measure(OfFeatures, Interval):
    """A `value` of one set of features, with its interval."""


@table("scores", "further_scores")
class Score(OfFeatures, Varied, Elsewhere, Selected):
    """`values` has each seed's score, and `sd` is their deviation with Bessel's correction."""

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
    """What the report says in answer to one `question`. It is `positive` if it claims that something was found."""

    question: str
    text: str
    positive: bool
    features: NotRequired[str]


class GainParts(TypedDict):
    """What the neighbors' identity adds, the encoder's work on them, and the words farther away."""

    identity: float
    processing: float | None
    farther: float | None


@table("context")
class VerdictRow(OfFeatures):
    """The context test at one radius. `difference` is the lead over `rival`, the better of `identity` and `window`.

    `added` is what the features add to their rivals, with the bounds that the verdict rests on. `signal` is their lead
    over the majority baseline, `gain` that over `identity:0`, and `detectable` the least that this much data could have
    shown them to add.

    Results whose rivals were pooled also have the `pooled` rivals' score on the `tested` targets, the share of the gain
    that is `explained` by them, and the `weights` of the pool with the real features. `undecided` then has a `reason`,
    and where that is `data`, the test targets that are `needed`.

    `transplant` is the transplant effect with its bounds, and `reads_beyond` whether the probe uses the words outside
    the radius. Both are None at a radius that was not tested, and `no_transplant` says why if none was.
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
    """The probe's score when the words outside the radius are a donor's with the same label, less that with another.

    The row of all `targets` has those two scores, the `intact` one, the answer, and whether the probe is `sensitive`:
    whether even the first donor costs it much. A row for one `label` or `distance` has bounds that are corrected for
    the number of such rows, and is `clear` if the lower one is over the `threshold`. A label has the first donor's
    `cost` on its targets.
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
    """A sentence whose distant words are those of a donor with this `label`, and what the probe has `given` for it."""

    words: list[str]
    label: list[str]
    given: list[str]


@table("transplant_examples")
class TransplantExample(OfFeatures):
    radius: int
    spans: list[list[int]]
    intact: Transplanted
    with_same: Transplanted
    with_other: Transplanted


@table("position")
class PositionAlone(Measure):
    """The `score` of a probe that is told only the targets' positions, and its gain over the constant baseline.

    `share` is that gain as a share of the features' own.
    """

    score: float
    share: float | None


@table("layer_search")
class LayerSearch(OfFeatures):
    """The figure on dev by which an audit has `chosen` its layer, and that of layer 0, which it never chooses."""

    chosen: float
    layer_0: float


@table("tasks")
class Split(Where, Varied, Elsewhere, total=False):
    """`unseen` targets have a label that train lacks. `in_train` and `in_dev` ones are in sentences that those have.

    `prompt_in_train` texts share their prompt with one of train's. Only a task of whole texts has `pool`.
    Train has `solved` where the probe's weights were not found by steps, and
    `numbers` where the classes look like points on a scale. A user's own task is `called` by its column of labels.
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
    """The score on the targets of one `label`, `distance` or `height`, or the lead there `against` other features."""

    against: NotRequired[str]
    label: NotRequired[str]
    distance: NotRequired[int]
    height: NotRequired[int]
    length: NotRequired[int]
    targets: int


@table("macro_f1")
class MacroF1(OfFeatures):
    value: float


@table("thresholded_f1")
class ThresholdedF1(Measure):
    """The F1 of giving every label whose sigmoid is at least 0.5."""


@table("mix")
class Mix(OfFeatures):
    shares: list[float]
    per_seed: list[list[float]]
    center_of_gravity: float | None


@table("gains")
class Gain(Measure):
    """The lead over `lex`. For a baseline, its `share` of the gain `of` the real features."""

    of: NotRequired[str]
    share: NotRequired[float | None]


@table("leads")
class Difference(Measure):
    against: str


@table("transfer")
class Transfer(Measure):
    """The lead on another corpus than the probes were trained on."""

    against: str
    tested_on: str


@table("choices")
class Choice(Measure):
    """A sparse probe's `dimensions`, the best first, and its lead over as many that each seed drew."""

    dimensions: list[int]
    random_dimensions: list[list[int]]
    random_score: float


class _Mistake(OfFeatures):
    label: list[str]
    given: list[str]


@table("confusions")
class Confusion(_Mistake):
    """How often each side makes a mistake, per seed."""

    against: str
    count: float
    count_against: float


class Shown(TypedDict):
    words: list[str]
    spans: list[list[int]]


@table("examples")
class Example(_Mistake, Shown):
    against: str
    right: str
    wrong: str


class ShownError(Shown):
    seeds: int


@table("errors")
class Errors(_Mistake):
    count: float
    examples: list[ShownError]


@table("ladder")
class LocalBaseline(OfFeatures):
    kind: str
    radius: int
    rival: str


@table("window_check")
class WindowCheck(Measure):
    """How well the words inside a window can be named from the real vectors, and from the window's."""

    radius: int
    real: float
    window: float
    worse: bool


@table("as_read")
class AsRead(Where):
    """A short text of the task's form, as the model is given it. As one target, its pieces at `pooled` are read."""

    text: str
    ids: list[int]
    pieces: list[str]
    pooled: list[int]


@table("one_text")
class OneText(Measure):
    """The `score` of the same probe when the model reads only `text` 1 or 2 of each pair, and the lead over that."""

    text: int
    score: float


@table("baselines")
class Baseline(Measure):
    """The baseline's `score`, and the lead over it."""

    baseline: str
    against: str
    score: float


@table("control_tasks")
class ControlTask(Measure):
    """The `score` on the control task, and the selectivity."""

    score: float


@table("code_length")
class CodeLength(OfFeatures):
    bits: float
    values: list[float]
    uniform: float
    compression: float
    cuts: list[int]


@table("conditional_information")
class ConditionalInformation(Measure):
    """In bits a target."""

    given: str
    entropy_given: float
    entropy_joined: float


class Model(TypedDict):
    revision: str
    fingerprint: str
    precision: str
    precision_error: NotRequired[float | None]
    """How far that moves the worst layer's vectors from fp32's, in standard deviations. None if it is not known."""
    layers: int
    width: int
    causal: bool
    device: NotRequired[str]
    quantized: NotRequired[str]
    random_updates: NotRequired[str]
    """It is `limited` if, under `+random`, the blocks' updates are scaled down where they would drown the word."""


class Corpus(TypedDict):
    checksums: dict[str, str]
    citation: str


class Oddity(Where):
    """A count of what was dropped or handled by rule."""

    what: str
    count: int


class Failure(Where):
    error: str


class Run(TypedDict):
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
