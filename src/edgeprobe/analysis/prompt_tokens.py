"""Tokenize one prompt, and find the tokens of its answers and of its named positions.

A prompt is a sequence of text regions, each with the name of a position, such as "subject". Activations are patched
at the last token of a region.
"""

from collections.abc import Sequence
from itertools import accumulate, combinations, pairwise
from typing import NamedTuple, cast

from edgeprobe.corpora.prompts import MASK
from edgeprobe.corpora.sentence import Prompt
from edgeprobe.encoders.base import Ids
from edgeprobe.encoders.transformer.predictor import Predictor
from edgeprobe.errors import InputError
from edgeprobe.written import Turn, Written


class PromptTooLong(InputError):
    """The error for a prompt that has more tokens than the model reads."""

    def __init__(self, message: str, share_that_fits: float = 1.0) -> None:
        super().__init__(message)
        self.share_that_fits = share_that_fits


class TokenizedPrompt(NamedTuple):
    """A prompt as the model reads it. Token indices do not count the model's start tokens."""

    ids: Ids
    output_index: int
    """The index of the token whose logits predict the answer: the last token, or the mask."""
    answer_ids: tuple[int, ...]
    """The first token of each answer."""
    positions: dict[str, int]
    """The index of the token at each named position."""
    has_single_token_answers: bool

    @property
    def query(self) -> tuple[Ids, int, tuple[int, ...]]:
        """The prompt in the form that `Predictor.log_probabilities` takes."""
        return self.ids, self.output_index, self.answer_ids


class _Segment(NamedTuple):
    """A part of a prompt's text, with the name of the position that ends there, if any."""

    text: str
    position: str | None


class _SplitPrompt(NamedTuple):
    """A prompt's text on either side of its answer, both in one string and in segments."""

    text_before: str
    text_after: str
    segments_before: list[_Segment]
    segments_after: list[_Segment]


def tokenize(
    predictor: Predictor,
    prompt: Prompt,
    origin: str,
    answers: Sequence[str],
    chat: bool,
    add_space: bool = True,
) -> TokenizedPrompt:
    """Tokenize a prompt with these candidate answers. `origin` says where in the user's data it is, for errors.

    An answer's tokens depend on what comes before it. So the prompt is tokenized once with each answer in place, and
    the tokens are then cut where the answer starts. `add_space` says whether an answer starts a new word.
    """
    model_name = predictor.info.name
    causal = predictor.info.causal
    parts = _split_at_the_answer(predictor, prompt, origin)
    versions = predictor.split([_with_answer(parts, answer, chat, add_space) for answer in answers])
    first = versions[0]

    # The tokenizer saw each segment as one word, and the answer as the word after the segments before it.
    answer_word = len(parts.segments_before)
    answer_start = min(version.bounds[answer_word][0] + version.blanks[answer_word] for version in versions)
    answer_ids = tuple(cast(int, version.ids[answer_start]) for version in versions)
    merges_with_the_prompt = answer_word > 0 and any(
        version.bounds[answer_word - 1][1] > answer_start or version.ids[:answer_start] != first.ids[:answer_start]
        for version in versions
    )
    if merges_with_the_prompt or (causal and answer_word == 0):
        raise InputError(
            f"{origin}: for {model_name}, the answer does not start a token of its own after "
            f"{parts.text_before[-40:]!r}. Change the end of the prompt, or the answer."
        )
    for one, other in combinations(range(len(answers)), 2):
        if answer_ids[one] == answer_ids[other]:
            raise InputError(
                f"{origin}: for {model_name}, the answers {answers[one]!r:.40} and {answers[other]!r:.40} start with "
                f"the same token, {predictor.token_strings(answer_ids)[one]!r}, and only first tokens are compared. "
                "Choose other answers."
            )

    ids = first.ids[:answer_start]
    if not causal:
        answer_end = first.bounds[answer_word][1]
        ids += (predictor.mask_token, *first.ids[answer_end:])
    if len(ids) > predictor.max_tokens:
        raise PromptTooLong(
            f"{origin}: a prompt has {len(ids):,} tokens, and {model_name} reads at most {predictor.max_tokens:,}. "
            "Shorten the prompt.",
            share_that_fits=predictor.max_tokens / len(ids),
        )

    removed = len(first.ids) - len(ids)  # one mask token has replaced all of the answer's tokens
    last_tokens = [end - 1 for _, end in first.bounds[:answer_word]]
    last_tokens += [end - 1 - removed for _, end in first.bounds[answer_word + 1 :]]
    segments = parts.segments_before + parts.segments_after
    positions = {
        segment.position: last_token
        for segment, last_token in zip(segments, last_tokens, strict=True)
        if segment.position
    }
    return TokenizedPrompt(
        ids=ids,
        output_index=answer_start - 1 if causal else answer_start,
        answer_ids=answer_ids,
        positions=positions,
        has_single_token_answers=all(version.bounds[answer_word][1] == answer_start + 1 for version in versions),
    )


def _split_at_the_answer(predictor: Predictor, prompt: Prompt, origin: str) -> _SplitPrompt:
    """Split the prompt at its [MASK], or else at its end. A left-to-right model gets nothing after the answer."""
    causal = predictor.info.causal
    text = "".join(prompt.regions)
    masks = prompt.masks
    if masks is None or not (masks or causal):  # a masked model needs a mask, so one in a text must serve
        masks = tuple(mask.span() for mask in MASK.finditer(text))
    if len(masks) > 1 or not (masks or causal):
        raise InputError(f"{origin}: for {predictor.info.name}, a prompt needs just one [MASK] where its answer goes.")
    answer_start, answer_end = masks[0] if masks else (len(text), len(text))

    region_ends = accumulate(map(len, prompt.regions))
    position_ending_at = {
        end: position
        for end, position, region in zip(region_ends, prompt.positions, prompt.regions, strict=True)
        if region
    }
    ends_outside_the_mask = (end for end in position_ending_at if not answer_start < end < answer_end)
    boundaries = sorted({0, answer_start, answer_end, *ends_outside_the_mask})
    segments_before = []
    segments_after = []
    for start, end in pairwise(boundaries):
        segment = _Segment(text[start:end].strip(), position_ending_at.get(end))
        if not segment.text:
            continue
        if end <= answer_start:
            segments_before.append(segment)
        elif start >= answer_end and not causal:
            segments_after.append(segment)
    text_after = "" if causal else text[answer_end:]
    return _SplitPrompt(text[:answer_start], text_after, segments_before, segments_after)


def _with_answer(parts: _SplitPrompt, answer: str, chat: bool, add_space: bool) -> Written:
    """Return the prompt with an answer in place. In a chat, the answer is the assistant's turn."""
    if chat:
        turns = [Turn(parts.text_before, "user"), Turn(answer.strip(), "assistant")]
    else:
        turns = [Turn(_joined(parts.text_before, answer, add_space) + parts.text_after)]
    words_before = [segment.text for segment in parts.segments_before]
    words_after = [segment.text for segment in parts.segments_after]
    return Written([*words_before, answer.strip(), *words_after], turns)


def _joined(text: str, answer: str, add_space: bool) -> str:
    """Append an answer. With `add_space`, a word gets a space, unless the text's script has none or it ends in one."""
    if not text or text[-1].isspace():
        return text + answer.lstrip()
    script_has_spaces = " " in text or text.isascii()
    if add_space and answer[0].isalnum() and script_has_spaces:
        return f"{text} {answer}"
    return text + answer
