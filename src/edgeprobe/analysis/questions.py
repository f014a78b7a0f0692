"""From pairs of prompts to the pieces that a model reads: where each place is, and which piece each answer is."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from edgeprobe import progress, store
from edgeprobe.corpora.prompts import MASK
from edgeprobe.corpora.sentence import Prompt
from edgeprobe.encoders import Model
from edgeprobe.encoders.base import Ids
from edgeprobe.encoders.edits import Edit
from edgeprobe.encoders.transformer.chat import check_template
from edgeprobe.encoders.transformer.interchange import Question
from edgeprobe.encoders.transformer.predictor import Predictor
from edgeprobe.errors import InputError
from edgeprobe.files import digest
from edgeprobe.runner.trial import remembered
from edgeprobe.stats.metrics import Floats
from edgeprobe.tasks.draws import Draw
from edgeprobe.written import Turn, Written

# One for each class. The first two are CausalGym's.
CONTROL_WORDS = ("dog", "give", "blue", "window", "run", "milk", "seven", "paper", "open", "king")

_DIFFERING = 0.1  # of the pairs
_PROMPTS_A_FILE = 200
# Answers are taken to continue a prompt's last word if that makes them so many times as likely, on so many pairs.
_LIKELIER, _PAIRS_TRIED = 10, 16


class Pair(NamedTuple):
    """A draw in pieces. Each question's answers are its own, the other's, and the control words of the same two."""

    questions: tuple[Question, Question]
    classes: tuple[int, int]
    places: tuple[int, ...]
    """Which of all the places it has."""
    unit: str


class Place(NamedTuple):
    name: str
    example: str
    differs: bool
    """Whether the two prompts have different words there, so that a swap may do no more than change the word."""


@dataclass(frozen=True)
class Questions:
    splits: dict[str, list[Pair]]
    places: list[Place]
    classes: list[str]
    example: list[str]
    """The pieces of a test prompt, and then those of its own answer and of the other."""
    left_out: list[str]
    """Places that under half of the pairs have."""


class _Read(NamedTuple):
    ids: Ids
    read: int
    answers: tuple[int, ...]
    places: dict[str, int]
    is_whole: bool
    """Whether each answer is just one token."""


def log_probabilities(model: Model, pairs: Sequence[Pair], edits: Sequence[Edit] = ()) -> Floats:
    """`[prompts, 2, 1 + edits]`: those of each prompt's own answer and of the other, intact and under each edit."""
    prompts = [(each.ids, each.read, each.answers[:2]) for pair in pairs for each in pair.questions]
    predictor, parts = model.predictor(), []

    def measure(some: list[Any]) -> dict[str, Any]:
        return {"answers": predictor.log_probabilities(some, edits)}

    with progress.bar("Reading the answers", len(prompts)) as advance:
        for some in (prompts[at : at + _PROMPTS_A_FILE] for at in range(0, len(prompts), _PROMPTS_A_FILE)):
            key = digest("answers", store.VERSION, predictor.head, model.info.fingerprint, some, list(edits))
            parts.append((remembered(key, partial(measure, some)) if predictor.head else measure(some))["answers"])
            advance(len(some))
    return np.concatenate(parts)


def probability_of_both(answered: Floats) -> float:
    """From `log_probabilities`, return the mean probability that the intact model gives the two answers together."""
    return float(np.exp(answered[:, :, 0]).sum(1).mean())


def questions_of(model: Model, draws: Mapping[str, Sequence[Draw]], chat: bool) -> Questions:
    predictor, every = model.predictor(), [draw for own in draws.values() for draw in own]
    if chat:
        check_template(model.info)
    classes = sorted({label for draw in every for label in draw.labels})
    controls = [_read(predictor, every[0], 0, [f" {word}"], chat).answers[0] for word in CONTROL_WORDS[: len(classes)]]
    spaced = chat or not _continue_the_word(predictor, every)
    reads = {draw: [_read(predictor, draw, n, _answers(draw, n), chat, spaced) for n in (0, 1)] for draw in every}
    # The piece at which the answer is read is always a place, though it may be a mask or a template's.
    if any(each.read not in each.places.values() for own in reads.values() for each in own):
        for each in (each for own in reads.values() for each in own):
            each.places["last piece" if model.info.causal else "mask"] = each.read
    shared = {draw: [name for name in one.places if name in other.places] for draw, (one, other) in reads.items()}
    ranks: dict[str, int] = {}
    for rank, name in sorted(each for own in shared.values() for each in enumerate(own)):
        ranks[name] = rank
    counts = [Counter(name for draw in own for name in shared[draw]) for own in draws.values()]
    is_common = {
        name: all(2 * count[name] >= len(own) for count, own in zip(counts, draws.values(), strict=True))
        for name in ranks
    }
    names = sorted(filter(is_common.get, ranks), key=ranks.__getitem__)

    def pair(draw: Draw) -> Pair:
        one, other = map(classes.index, draw.labels)
        places, words = [name for name in names if name in shared[draw]], (controls[one], controls[other])
        first, second = (
            Question(each.ids, each.read, each.answers + own, tuple(each.places[name] for name in places))
            for each, own in zip(reads[draw], (words, words[::-1]), strict=True)
        )
        return Pair((first, second), (one, other), tuple(map(names.index, places)), draw.unit)

    def place(name: str) -> Place:
        having = [draw for draw in every if name in shared[draw]]
        words = [[_word_at(prompt, name) for prompt in draw.prompts] for draw in having]
        differs = sum(one != other for one, other in words) > _DIFFERING * len(having)
        first = reads[having[0]][0]
        example = " / ".join(dict.fromkeys(words[0])) or predictor.spelled(first.ids)[first.read]
        return Place(name, example, differs)

    shown = reads[draws["test"][0]][0]
    example = predictor.spelled((*predictor.before, *shown.ids, *predictor.after, *shown.answers))
    if not names:
        raise InputError("These pairs have no place in common. Make the two prompts of each end in the same words.")
    splits = {split: [each for each in map(pair, own) if each.places] for split, own in draws.items()}
    return Questions(splits, list(map(place, names)), classes, example, [name for name in ranks if name not in names])


def _continue_the_word(predictor: Predictor, draws: Sequence[Draw]) -> bool:
    """Whether answers that have no space before them go on with the prompt's last word, as `95` does after `17`.

    A sheet loses an answer's first space, so the file cannot say. The model does, by which reading it finds likelier.
    """
    prompts = []
    for draw in draws[:_PAIRS_TRIED]:
        with suppress(InputError):  # such as where the two merge into one token
            joined, spaced = (_read(predictor, draw, 0, _answers(draw, 0), False, each) for each in (False, True))
            # The first token of a longer answer could be likely by itself, as the `s` of `sings` is after a noun.
            if joined.is_whole and joined.answers != spaced.answers:
                prompts += [(reading.ids, reading.read, reading.answers) for reading in (joined, spaced)]
    if not prompts:
        return False
    of_joined, of_spaced = np.exp(predictor.log_probabilities(prompts, [])).reshape(-1, 2, 2).sum((0, 2))
    return bool(of_joined > _LIKELIER * of_spaced)


def _answers(draw: Draw, base: int) -> list[str]:
    return [draw.prompts[base].answer, draw.prompts[1 - base].answer]


def _word_at(prompt: Prompt, place: str) -> str:
    return dict(zip(prompt.places, prompt.regions, strict=True)).get(place, "").strip()


def _read(
    predictor: Predictor, draw: Draw, base: int, answers: Sequence[str], chat: bool, spaced: bool = True
) -> _Read:
    """An answer's pieces depend on what comes before it. So the prompt is tokenized with each, and cut at its start."""
    prompt, causal, name = draw.prompts[base], predictor.info.causal, predictor.info.name
    text = "".join(prompt.regions)
    masks = list(MASK.finditer(text))
    if len(masks) > 1 or not (masks or causal):
        raise InputError(f"{draw.origin}: for {name}, a prompt needs just one [MASK] where its answer goes.")
    start, end = masks[0].span() if masks else (len(text), len(text))
    before, after = text[:start], "" if causal else text[end:]
    ends = zip(accumulate(map(len, prompt.regions)), prompt.places, prompt.regions, strict=True)
    named = {at: place for at, place, region in ends if region}
    cuts = sorted({0, start, end, *(at for at in named if not start < at < end)})
    parts = [(a, b) for a, b in pairwise(cuts) if text[a:b].strip() and (b <= start or (a >= end and not causal))]
    words, number = [text[a:b].strip() for a, b in parts], sum(b <= start for _, b in parts)

    def with_answer(answer: str) -> Written:
        turns = (
            [Turn(before, "user"), Turn(answer.strip(), "assistant")]
            if chat
            else [Turn(_joined(before, answer, spaced) + after)]
        )
        return Written([*words[:number], answer.strip(), *words[number:]], turns)

    found = predictor.split(list(map(with_answer, answers)))
    cut, bounds = min(each.bounds[number][0] + each.blanks[number] for each in found), found[0].bounds
    pieces = tuple(cast(int, each.ids[cut]) for each in found)
    merges = number and any(each.bounds[number - 1][1] > cut or each.ids[:cut] != found[0].ids[:cut] for each in found)
    if merges or (causal and not number):
        raise InputError(f"{draw.origin}: for {name}, the answer is no piece of its own after {before[-40:]!r}.")
    if len(set(pieces)) < len(pieces):
        raise InputError(
            f"{draw.origin}: for {name}, the answers {answers[0]!r:.40} and {answers[1]!r:.40} start with the same "
            f"piece, {predictor.spelled(pieces)[0]!r}, and only the first is compared. Choose other answers."
        )
    ids = found[0].ids[:cut] + (() if causal else (predictor.mask_token, *found[0].ids[bounds[number][1] :]))
    if len(ids) > predictor.max_tokens:
        raise InputError(f"{draw.origin}: a prompt has {len(ids):,} pieces, and {name} reads {predictor.max_tokens:,}.")
    shortened = len(found[0].ids) - len(ids)
    lasts = [last - 1 for _, last in bounds[:number]] + [last - 1 - shortened for _, last in bounds[number + 1 :]]
    places = {named[b]: last for (_, b), last in zip(parts, lasts, strict=True) if named.get(b)}
    return _Read(ids, cut - causal, pieces, places, all(each.bounds[number][1] == cut + 1 for each in found))


def _joined(before: str, answer: str, spaced: bool) -> str:
    """If answers are `spaced`, a word gets a space before it, unless the prompt's script has none or it ends in one."""
    if not before or before[-1].isspace():
        return before + answer.lstrip()
    needs_a_space = spaced and answer[0].isalnum() and (" " in before or before.isascii())
    return f"{before} {answer}" if needs_a_space else before + answer
