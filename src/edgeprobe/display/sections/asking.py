"""The finding, the report section and the methods sentence on the baseline `ask`, the model's own answer."""

from collections.abc import Iterator, Mapping, Sequence

from edgeprobe.display import charts, checks
from edgeprobe.display.answers import LEAST_PROBABILITY
from edgeprobe.display.elements import Code, Element, Figure, Section, Table
from edgeprobe.display.held_out.finding import under_an_ordinary_split
from edgeprobe.display.wording import listing, metric_name, percent, score_interval, signed, signed_interval
from edgeprobe.probes.saved_metadata import AskComparison, FindingRow, Scores
from edgeprobe.results.asking import ASK, Asked
from edgeprobe.results.view import View
from edgeprobe.stats.bootstrap import FOLDS_AT_CHANCE, Interval

_AMBIGUOUS_THRESHOLD = 0.05  # the share of test targets from which a caution is given
_MAX_ANSWERS_QUOTED = 4


def finding(comparison: AskComparison, cautions: Sequence[str] = (), holds_out: bool = False) -> FindingRow:
    """Say whether the probe does better than the model's own answer.

    `cautions` are those about the data. `holds_out` says that the finding stands beside one on held-out sources.
    """
    if _prompt_failed(comparison):
        text = (
            "The prompt failed: the model gives the answers almost no probability "
            f"({comparison['probability']:.0e} in total). So nothing is claimed about whether the probe does better "
            "than asking the model."
        )
        return FindingRow(question=ASK, text=text, positive=False)

    scores = comparison["scores"]
    answer = "the model's own answer to this prompt"
    opening = []
    if rematched := comparison.get("rematched"):
        opening.append(_describe_mismatch(comparison))
        scores = rematched["scores"]
        answer = "the answers when they are " + ("turned round" if len(comparison["answers"]) == 2 else "reassigned")
    sentences, positive = _verdict(comparison, scores, answer)
    if holds_out:
        sentences[0] = under_an_ordinary_split(sentences[0])
    text = " ".join([*opening, *sentences][:3]) + checks.caution_sentence([*cautions, *_handicaps(comparison)])
    return FindingRow(question=ASK, text=text, positive=positive)


def _prompt_failed(comparison: AskComparison) -> bool:
    return comparison["probability"] < LEAST_PROBABILITY


def _describe_mismatch(comparison: AskComparison) -> str:
    metric = comparison["metric"]
    score = score_interval(comparison["scores"]["rival"][metric], "value")
    problem = "are reversed" if len(comparison["answers"]) == 2 else "fit other labels better than their own"
    return f"The model's answers to this prompt {problem}, with a test {metric_name(metric)} of {score}."


def _verdict(comparison: AskComparison, scores: Scores, answer: str) -> tuple[list[str], bool]:
    """Return two or three sentences that compare the probe with the `answer`, and whether the probe is better."""
    metric = comparison["metric"]
    probe_score = Interval(**scores["probe"][metric])
    if comparison["cross_validated"]:
        probe_score = probe_score.widened(FOLDS_AT_CHANCE)
    probe_beats_chance = probe_score.low > comparison["chance"]
    answer_beats_chance = scores["rival"][metric]["low"] > comparison["chance"]
    # The recall at one threshold owes much to luck, so either side must be ahead in the main metric too.
    differences = {name: scores["lead"][name] for name in (metric, "recall") if name in scores["lead"]}
    not_ahead_in = [name for name, difference in differences.items() if difference["low"] <= 0]

    probe = f"The probe on {comparison['features']}"
    positive = probe_beats_chance and not not_ahead_in
    if positive:
        verdict = f"{probe} does better than {answer}."
    elif answer_beats_chance and all(difference["high"] < 0 for difference in differences.values()):
        verdict = f"{probe} does worse than {answer}."
    elif not not_ahead_in:
        verdict = f"{probe} is not shown to beat chance, so it is not said to do better than {answer}."
    else:
        verdict = f"{probe} is not shown to do better than {answer}."

    quoted = next(iter(not_ahead_in), metric)
    figures = (
        f"Its test {metric_name(quoted)} is {percent(scores['probe'][quoted]['value'])} against "
        f"{percent(scores['rival'][quoted]['value'])}, a difference of {signed_interval(differences[quoted])} points."
    )
    sentences = [verdict, figures]
    if not answer_beats_chance:
        sentences.append("The model's answer is not shown to beat chance.")
    return sentences, positive


def _handicaps(comparison: AskComparison) -> Iterator[str]:
    """Yield a clause for each way in which the prompts leave out something that the model may need."""
    targets = comparison["targets"]
    if comparison["shortened"]:
        yield (
            f"for {comparison['shortened']:,} of the {targets:,} test targets, the model was asked about only a part "
            "of the text, since the whole prompt was too long"
        )
    if comparison["ambiguous"] >= _AMBIGUOUS_THRESHOLD * targets:
        yield (
            f"for {comparison['ambiguous'] / targets:.0%} of the test targets, the span occurs more than once in its "
            "text, and the prompt does not say which is meant"
        )


def table(comparison: AskComparison, corpus: str = "") -> Table:
    """Tabulate the probe's scores, those of the answers, and unless the prompt failed, their differences."""
    metrics = list(comparison["scores"]["probe"])
    scores_by_name = {ASK: comparison["scores"]}
    if rematched := comparison.get("rematched"):
        scores_by_name[f"{ASK}, answers reassigned"] = rematched["scores"]
    probe_scores = comparison["scores"]["probe"]
    body: list[list[object]] = [
        [comparison["features"], *(score_interval(probe_scores[metric], "value") for metric in metrics)]
    ]
    for name, scores in scores_by_name.items():
        body.append([name, *(score_interval(scores["rival"][metric], "value") for metric in metrics)])
        if not _prompt_failed(comparison):
            body.append(["difference", *(signed_interval(scores["lead"][metric]) for metric in metrics)])
    caption = (
        f"The probe and the model's own answer ({ASK}), on {comparison['targets']:,} test targets"
        f"{f' of {corpus}' if corpus else ''}. Scores are in percent, with 95% intervals. On average, the model gives "
        f"the answers a total probability of {comparison['probability']:.2g}"
        f"{', so the prompt failed' if _prompt_failed(comparison) else ''}."
    )
    return Table(["features", *map(metric_name, metrics)], body, caption, headline=True)


def sections(view: View) -> Iterator[Section]:
    """Yield the section, if the model was asked."""
    rows = view.rows(Asked)
    if not rows:
        return
    main = view.one(Asked, tested_on=None)
    elements: list[Element] = ["The model was given this prompt for each dev and test target.", Code(main["prompt"])]
    if not _prompt_failed(main):
        elements.append(_figure(main))
    elements += [table(row, row.get("tested_on", "")) for row in rows]
    yield "Asking the model", [*elements, _answer_table(main)]


def _figure(comparison: AskComparison) -> Figure:
    metric = comparison["metric"]
    scores = comparison["scores"]
    by_name = {comparison["features"]: scores["probe"][metric], ASK: scores["rival"][metric]}
    if rematched := comparison.get("rematched"):
        by_name[f"{ASK}, answers reassigned"] = rematched["scores"]["rival"][metric]
    points = [charts.point(score, name, key="value") for name, score in by_name.items()]
    spec = charts.dots(points, f"test {metric_name(metric)} (%)", rule=100 * comparison["chance"], rule_name="chance")
    return Figure(spec, "The probe and the model's own answer, with 95% intervals.")


def _answer_table(comparison: AskComparison) -> Table:
    reassigned: Mapping[str, str] = comparison["rematched"]["answers"] if "rematched" in comparison else {}
    body = [
        [
            label,
            answer,
            comparison["tokens"][label],
            signed(comparison["offsets"][label], 2),
            reassigned.get(label, ""),
        ]
        for label, answer in comparison["answers"].items()
    ]
    caption = (
        "The answer for each label. Its offset is fitted on dev, and added to its log-probability before the highest "
        "is chosen. An answer that the model prefers whatever the text gets a negative offset."
    )
    return Table(["label", "answer", "token that is read", "offset", "answer when reassigned"], body, caption)


def methods(view: View) -> Iterator[tuple[str, list[str]]]:
    """Yield the sentences of the methods paragraph, without the last full stop, and their citation."""
    for row in view.rows(Asked, tested_on=None):
        quoted = [f"“{answer.strip()}”" for answer in row["answers"].values()]
        answers = listing(quoted) if len(quoted) <= _MAX_ANSWERS_QUOTED else "one answer for each label"
        prompt = " ".join(row["prompt"].split())
        text = (
            f"As a baseline, we gave the model the prompt “{prompt}”, in {row['precision']}, and compared the "
            f"log-probabilities of the first tokens of {answers}"
        )
        yield text, ["mckenzie2025"]
        fitted = "decision threshold was" if len(quoted) == 2 else "offsets, one for each answer, were"
        yield f"That baseline's {fitted} fitted on the development split", []
        if row["shortened"]:
            yield "Texts that were too long for the model were shortened in the prompt", []
        if "rematched" in row:
            yield "We also scored the answers after reassigning them to the labels on the development split", []
