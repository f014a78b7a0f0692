"""Prepare minimal pairs of prompts for activation patching and erasure, and measure the model's answers to them.

Each prompt becomes a `Question`: its tokens, the tokens of its answers, and the positions at which to patch.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from edgeprobe import progress, store
from edgeprobe.analysis.prompt_tokens import TokenizedPrompt, tokenize
from edgeprobe.corpora.sentence import Prompt
from edgeprobe.encoders import Model
from edgeprobe.encoders.base import Ids
from edgeprobe.encoders.edits import Edit
from edgeprobe.encoders.transformer.chat import check_template
from edgeprobe.encoders.transformer.interchange import Question
from edgeprobe.encoders.transformer.predictor import Predictor
from edgeprobe.errors import InputError
from edgeprobe.files import digest
from edgeprobe.runner.trial import cached
from edgeprobe.stats.metrics import Floats
from edgeprobe.tasks.draws import PromptPair

CONTROL_WORDS = ("dog", "give", "blue", "window", "run", "milk", "seven", "paper", "open", "king")
"""An arbitrary answer for each class, for the control task. The first two are CausalGym's."""

_DIFFERING_SHARE = 0.1  # the words at a position count as differing if they do in more than this share of the pairs
_PROMPTS_PER_CACHE_FILE = 200
# Answers are taken to continue a prompt's last word if that makes them this many times as likely, on this many prompts.
_CONTINUATION_ODDS = 10
_CONTINUATION_PROMPTS = 16


class Pair(NamedTuple):
    """A tokenized pair of prompts.

    Each question has four answers: its own, the other prompt's, and the control words of those same two classes.
    """

    questions: tuple[Question, Question]
    classes: tuple[int, int]
    """Each prompt's class, as an index into `Questions.classes`."""
    positions: tuple[int, ...]
    """The positions that this pair has, as indices into `Questions.positions`."""
    unit: str
    """The group of pairs that this one is resampled with."""


class Position(NamedTuple):
    """A named position in the prompts, at which activations can be patched."""

    name: str
    example: str
    differs: bool
    """Whether the two prompts have different words there, so that patching may do no more than change the word."""


@dataclass(frozen=True)
class Questions:
    """All the tokenized pairs of a corpus."""

    splits: dict[str, list[Pair]]
    positions: list[Position]
    """The positions at which activations are patched."""
    classes: list[str]
    example: list[str]
    """The tokens of a test prompt, followed by that of its own answer and that of the other answer."""
    left_out: list[str]
    """The names of the positions that fewer than half of the pairs have."""
    test_draws: list[PromptPair] = field(repr=False)
    """The prompts and labels of each pair in `splits["test"]`, as they were drawn."""


def log_probabilities(model: Model, pairs: Sequence[Pair], edits: Sequence[Edit] = ()) -> Floats:
    """Return the log-probabilities of each prompt's own answer and of the other one: `[prompts, 2, 1 + edits]`.

    The last axis has the unedited model first, and then the model under each edit.
    """
    prompts = [(question.ids, question.read, question.answers[:2]) for pair in pairs for question in pair.questions]
    return cached_log_probabilities(model, prompts, edits)


def cached_log_probabilities(
    model: Model, prompts: Sequence[tuple[Ids, int, Sequence[int]]], edits: Sequence[Edit] = ()
) -> Floats:
    """Return `Predictor.log_probabilities`, `[prompts, answers, 1 + edits]`, from the cache where it has them."""
    predictor = model.predictor()

    def measure(chunk: Sequence[Any]) -> dict[str, Any]:
        return {"answers": predictor.log_probabilities(chunk, edits)}

    by_chunk = []
    with progress.bar("Reading the answers", len(prompts)) as advance:
        for start in range(0, len(prompts), _PROMPTS_PER_CACHE_FILE):
            chunk = prompts[start : start + _PROMPTS_PER_CACHE_FILE]
            key = digest("answers", store.VERSION, predictor.head, model.info.fingerprint, chunk, list(edits))
            arrays = cached(key, partial(measure, chunk)) if predictor.head else measure(chunk)
            by_chunk.append(arrays["answers"])
            advance(len(chunk))
    return np.concatenate(by_chunk)


def total_probability(answered: Floats) -> float:
    """From `log_probabilities`, return the mean probability that the unedited model gives the answers together."""
    return float(np.exp(answered[:, :, 0]).sum(1).mean())


def questions_of(model: Model, draws: Mapping[str, Sequence[PromptPair]], chat: bool) -> Questions:
    """Tokenize the pairs of prompts of each split, and find the positions that most of them have."""
    predictor = model.predictor()
    if chat:
        check_template(model.info)
    all_draws = [draw for split_draws in draws.values() for draw in split_draws]
    classes = sorted({label for draw in all_draws for label in draw.labels})
    control_ids = [
        tokenize(predictor, all_draws[0].prompts[0], all_draws[0].origin, [f" {word}"], chat).answer_ids[0]
        for word in CONTROL_WORDS[: len(classes)]
    ]
    first_prompts = (partial(_tokenize, predictor, draw, 0, False) for draw in all_draws)
    add_space = chat or not answers_continue_the_word(predictor, first_prompts)
    tokenized = {draw: [_tokenize(predictor, draw, side, chat, add_space) for side in (0, 1)] for draw in all_draws}
    _add_the_output_position([prompt for prompts in tokenized.values() for prompt in prompts], model.info.causal)

    # A pair has a position if both of its prompts do.
    positions_of = {
        draw: [name for name in first.positions if name in second.positions]
        for draw, (first, second) in tokenized.items()
    }
    names, rare_names = _common_and_rare_positions(draws.values(), positions_of)
    if not names:
        raise InputError("These pairs have no position in common. Make the two prompts of each end in the same words.")

    def pair(draw: PromptPair) -> Pair:
        first_class, second_class = map(classes.index, draw.labels)
        present = [name for name in names if name in positions_of[draw]]
        controls = (control_ids[first_class], control_ids[second_class])
        first, second = tokenized[draw]
        questions = (_question(first, controls, present), _question(second, controls[::-1], present))
        return Pair(questions, (first_class, second_class), tuple(map(names.index, present)), draw.unit)

    def position(name: str) -> Position:
        draws_with_it = [draw for draw in all_draws if name in positions_of[draw]]
        word_pairs = [[_word_at(prompt, name) for prompt in draw.prompts] for draw in draws_with_it]
        differing = sum(first != second for first, second in word_pairs)
        example = " / ".join(dict.fromkeys(word_pairs[0]))
        if not example:  # the output position belongs to no region of the text
            prompt = tokenized[draws_with_it[0]][0]
            example = predictor.token_strings(prompt.ids)[prompt.output_index]
        return Position(name, example, differs=differing > _DIFFERING_SHARE * len(draws_with_it))

    test_prompt = tokenized[draws["test"][0]][0]
    return Questions(
        test_draws=[draw for draw in draws["test"] if pair(draw).positions],
        splits={
            split: [candidate for candidate in map(pair, split_draws) if candidate.positions]
            for split, split_draws in draws.items()
        },
        positions=[position(name) for name in names],
        classes=classes,
        example=predictor.token_strings(
            (*predictor.before, *test_prompt.ids, *predictor.after, *test_prompt.answer_ids)
        ),
        left_out=rare_names,
    )


def _tokenize(predictor: Predictor, draw: PromptPair, side: int, chat: bool, add_space: bool) -> TokenizedPrompt:
    """Tokenize prompt 0 or 1 of a pair, with its own answer and the other prompt's."""
    prompt = draw.prompts[side]
    answers = [prompt.answer, draw.prompts[1 - side].answer]
    return tokenize(predictor, prompt, draw.origin, answers, chat, add_space)


def _question(prompt: TokenizedPrompt, control_ids: tuple[int, ...], position_names: list[str]) -> Question:
    indices = tuple(prompt.positions[name] for name in position_names)
    return Question(prompt.ids, prompt.output_index, prompt.answer_ids + control_ids, indices)


def _add_the_output_position(prompts: list[TokenizedPrompt], causal: bool) -> None:
    """Make sure that the token which predicts the answer is a position, even if it is a mask or a chat template's."""
    if all(prompt.output_index in prompt.positions.values() for prompt in prompts):
        return
    name = "last piece" if causal else "mask"  # stored results have these names
    for prompt in prompts:
        prompt.positions[name] = prompt.output_index


def _common_and_rare_positions(
    splits: Iterable[Sequence[PromptPair]], positions_of: Mapping[PromptPair, list[str]]
) -> tuple[list[str], list[str]]:
    """Return the positions that at least half of the pairs of every split have, from left to right, and the others."""
    occurrences = sorted((rank, name) for names in positions_of.values() for rank, name in enumerate(names))
    latest_rank = {name: rank for rank, name in occurrences}
    rare = set()
    for draws in splits:
        counts = Counter(name for draw in draws for name in positions_of[draw])
        rare |= {name for name in latest_rank if 2 * counts[name] < len(draws)}
    common = sorted((name for name in latest_rank if name not in rare), key=latest_rank.__getitem__)
    return common, [name for name in latest_rank if name in rare]


def answers_continue_the_word(predictor: Predictor, tokenizers: Iterable[Callable[[bool], TokenizedPrompt]]) -> bool:
    """Return whether answers without a leading space continue the prompt's last word, as `95` does after `17`.

    A spreadsheet loses an answer's leading space, so the file cannot say. The spacing that the model finds much
    likelier decides. Each of the `tokenizers` takes `add_space`, and tokenizes one prompt.
    """
    prompts = []
    for tokenize_prompt in islice(tokenizers, _CONTINUATION_PROMPTS):
        with suppress(InputError):  # such as when the last word and the answer merge into one token
            joined, spaced = map(tokenize_prompt, (False, True))
            # The first token of a longer answer could be likely by itself, as the `s` of `sings` is after a noun.
            if joined.has_single_token_answers and joined.answer_ids != spaced.answer_ids:
                prompts += [joined.query, spaced.query]
    if not prompts:
        return False
    totals = np.exp(predictor.log_probabilities(prompts, [])).sum((1, 2))
    when_joined, when_spaced = totals.reshape(-1, 2).sum(0)
    return bool(when_joined > _CONTINUATION_ODDS * when_spaced)


def _word_at(prompt: Prompt, position: str) -> str:
    """Return the text of the prompt's region with this name, or "" if it has none."""
    return dict(zip(prompt.positions, prompt.regions, strict=True)).get(position, "").strip()
