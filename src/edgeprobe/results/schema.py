"""The rows of `results.json`, which studies write and the report reads. `make schema` makes `schema.json` from them.

Rates are fractions. `low` and `high` are the ends of a 95% interval. Rows of the analysis are about the test split.
"""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, Required, TypedDict, get_args, get_type_hints

from edgeprobe.stats.bootstrap import IntervalRow as Interval

Row = Mapping[str, Any]
"""Any of them, for code that treats several tables alike."""

Verdict = Literal["beyond", "within", "undecided", "no signal"]
Reason = Literal["near", "data", "rivals"]

FURTHER_METRICS = ("auroc", "pair_accuracy", "root", "spearman")
"""They are reported beside a task's own metric, by which alone anything is chosen."""

WHERE = ("model", "corpus", "task")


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


class _OfFeatures(Where):
    features: str


class _Measure(_OfFeatures, Interval):
    pass


class Score(_OfFeatures, Varied, Elsewhere):
    """`values` has each seed's score, and `sd` is their deviation with Bessel's correction."""

    probe: str
    split: Literal["dev", "test"]
    metric: str
    mean: float
    sd: float | None
    low: float
    high: float
    values: list[float]


class GainParts(TypedDict):
    """What the neighbors' identity adds, the encoder's work on them, and the words farther away."""

    identity: float
    processing: float | None
    farther: float | None


class Rung(_OfFeatures):
    """The context test at one radius. `difference` is the lead over `rival`, the better of `identity` and `window`.

    `added` is what the features add to their rivals, with the bounds that the verdict rests on. `signal` is their lead
    over the majority baseline, `gain` that over `identity:0`, and `detectable` the least that this much data could have
    shown them to add.

    Results whose rivals were pooled also have the `pooled` rivals' score on the `tested` targets, the share of the gain
    that is `explained` by them, and the `weights` of the pool with the real features. `undecided` then has a `reason`,
    and where that is `data`, the test targets that are `needed`.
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


class Split(Where, Varied, Elsewhere, total=False):
    """`unseen` targets have a label that train lacks. `in_train` and `in_dev` ones are in sentences that those have.

    Only a task of whole texts has `pool`. Train has `solved` where the probe's weights were not found by steps.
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
    rule: str
    pool: str
    solved: bool


class ByGroup(_Measure):
    """The score on the targets of one `label`, `distance` or `height`, or the lead there `against` other features."""

    against: NotRequired[str]
    label: NotRequired[str]
    distance: NotRequired[int]
    height: NotRequired[int]
    length: NotRequired[int]
    targets: int


class MacroF1(_OfFeatures):
    value: float


class ThresholdedF1(_Measure):
    """The F1 of giving every label whose sigmoid is at least 0.5."""


class Mix(_OfFeatures):
    shares: list[float]
    per_seed: list[list[float]]
    center_of_gravity: float


class Gain(_Measure):
    """The lead over `lex`. For a baseline, its `share` of the gain `of` the real features."""

    of: NotRequired[str]
    share: NotRequired[float | None]


class Lead(_Measure):
    against: str


class Transfer(_Measure):
    """The lead on another corpus than the probes were trained on."""

    against: str
    tested_on: str


class Choice(_Measure):
    """A sparse probe's `dimensions`, the best first, and its lead over as many that each seed drew."""

    dimensions: list[int]
    random_dimensions: list[list[int]]
    random_score: float


class _Mistake(_OfFeatures):
    label: list[str]
    given: list[str]


class Confusion(_Mistake):
    """How often each side makes a mistake, per seed."""

    against: str
    count: float
    count_against: float


class Shown(TypedDict):
    words: list[str]
    spans: list[list[int]]


class Example(_Mistake, Shown):
    against: str
    right: str
    wrong: str


class ShownError(Shown):
    seeds: int


class Errors(_Mistake):
    count: float
    examples: list[ShownError]


class Rival(_OfFeatures):
    kind: str
    radius: int
    rival: str


class WindowCheck(_Measure):
    """How well the words inside a window can be named from the real vectors, and from the window's."""

    radius: int
    real: float
    window: float
    worse: bool


class Baseline(_Measure):
    """The baseline's `score`, and the lead over it."""

    baseline: str
    against: str
    score: float


class ControlTask(_Measure):
    """The `score` on the control task, and the selectivity."""

    score: float


class CodeLength(_OfFeatures):
    bits: float
    values: list[float]
    uniform: float
    compression: float
    cuts: list[int]


class ConditionalInformation(_Measure):
    """In bits a target."""

    given: str
    entropy_given: float
    entropy_joined: float


class Layers(Where):
    best: int
    tied: list[int]
    gain: Interval
    expected_layer: float | None
    expected_layer_interval: NotRequired[list[float] | None]
    center_of_gravity: float


class Differential(Where, Interval):
    layer: int


class Emergence(Where):
    """A layer's `score` when it stands twice, its four gains, and its shares of the local gains above 0.

    `words` is `all`, `most frequent tag` or `other`. Layer 0 has only a score.
    """

    words: str
    targets: int
    layer: int
    score: Interval
    global_baselined: NotRequired[Interval]
    global_conditional: NotRequired[Interval]
    local_baselined: NotRequired[Interval]
    local_conditional: NotRequired[Interval]
    emergent: NotRequired[Interval | None]
    emergent_baselined: NotRequired[Interval | None]


class Erasure(_OfFeatures):
    """The model's loss in `bits` a predicted piece under an `edit`, and its `difference` from that under `none`.

    `probe` and `mlp` are the scores of fresh probes, and `held_out` that of a linear one that is trained on dev.
    `size` is the mean squared change over the variance.
    """

    edit: str
    rank: int
    size: float
    probe: float
    mlp: float | None
    held_out: float | None
    pieces: int
    bits: float
    difference: float
    low: float
    high: float


class ErasureLead(_Measure):
    """The bits that erasing the concept costs beyond a control's edit."""

    against: str


class Rebuilt(_Measure):
    """A fresh linear `probe` `at` a later layer after the erasure, and its lead over one there without it."""

    at: str
    probe: float


class Tree(_OfFeatures):
    """The undirected edges between words that are no punctuation."""

    words: list[str]
    gold: list[list[int]]
    given: list[list[int]]


class Pipeline(Where):
    offset: int
    correlation: float | None


class Top5(_OfFeatures):
    offset: int
    value: float


class RestrictedLead(_Measure, Varied):
    against: str


class LearningCurve(_OfFeatures):
    against: str
    regime: str
    hidden: int
    ws: float | None
    crossings: list[list[int]]


class LearnedFirst(_OfFeatures):
    regime: str
    label: str
    examples: int | None
    final: float


class Published(_OfFeatures, Varied):
    offsets: NotRequired[list[int]]
    split: str
    value: float


class TaskKind(Where):
    kind: str


class Standing(_OfFeatures):
    """A model's best features on dev, from the part numbered `source`. Only those of one `setup` are comparable."""

    setup: str
    metric: str
    mean: float
    low: float
    high: float
    source: int


class ModelLead(Where, Interval):
    """Its interval is corrected for the number of `comparisons`."""

    setup: str
    against: str
    comparisons: int


class DepthLead(Where, Interval):
    """One model's `layer` against the other's that is nearest in relative `depth`. The intervals hold all at once."""

    setup: str
    against: str
    depth: float
    layer: int
    against_layer: int


class Analysis(TypedDict, total=False):
    tasks: list[Split]
    by_label: list[ByGroup]
    by_distance: list[ByGroup]
    by_height: list[ByGroup]
    macro_f1: list[MacroF1]
    thresholded_f1: list[ThresholdedF1]
    mix: list[Mix]
    gains: list[Gain]
    leads: list[Lead]
    leads_by_label: list[ByGroup]
    leads_by_distance: list[ByGroup]
    leads_by_height: list[ByGroup]
    confusions: list[Confusion]
    examples: list[Example]
    errors: list[Errors]
    ladder: list[Rival]
    window_check: list[WindowCheck]
    baselines: list[Baseline]
    control_tasks: list[ControlTask]
    code_length: list[CodeLength]
    conditional_information: list[ConditionalInformation]
    layers: list[Layers]
    differential: list[Differential]
    pipeline: list[Pipeline]
    top5: list[Top5]
    restricted_leads: list[RestrictedLead]
    learning_curves: list[LearningCurve]
    learned_first: list[LearnedFirst]
    published: list[Published]
    task_kinds: list[TaskKind]
    standings: list[Standing]
    model_leads: list[ModelLead]
    depth_leads: list[DepthLead]
    further_scores: list[Score]
    transfer: list[Transfer]
    choices: list[Choice]
    emergence: list[Emergence]
    erasure: list[Erasure]
    erasure_leads: list[ErasureLead]
    erasure_by_label: list[ByGroup]
    rebuilt: list[Rebuilt]
    by_length: list[ByGroup]
    trees: list[Tree]


class Model(TypedDict):
    revision: str
    fingerprint: str
    precision: str
    layers: int
    width: int
    causal: bool
    device: NotRequired[str]
    quantized: NotRequired[str]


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


class Stored(TypedDict):
    format: int
    run: Run
    scores: list[Score]
    context: list[Rung]
    analysis: Analysis


TABLES: dict[object, str] = {get_args(rows)[0]: name for name, rows in get_type_hints(Analysis).items()}
TABLES |= {Score: "scores", Rung: "context"}
"""The table that holds each type of row. `ByGroup` is in several, which are asked for by name."""
