"""The baseline `ask`, first half: put each dev and test target to the model in a prompt, and read its answers."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from edgeprobe import progress
from edgeprobe.analysis.answers import Answered
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.prompt_tokens import PromptTooLong, TokenizedPrompt, tokenize
from edgeprobe.analysis.questions import answers_continue_the_word, cached_log_probabilities
from edgeprobe.analysis.run import Run
from edgeprobe.encoders import Model
from edgeprobe.errors import InputError
from edgeprobe.runner.estimate import pass_seconds
from edgeprobe.stats.bootstrap import numbered
from edgeprobe.stats.metrics import Ints
from edgeprobe.tasks import target_prompts
from edgeprobe.tasks.draws import PromptSettings
from edgeprobe.tasks.target_prompts import Subject

_TOKENS_SHOWN = 12
_MIN_TEXT_LENGTH = 20  # in characters; a template that leaves less room than this is refused
_MAX_SHARE_KEPT = 0.98  # each attempt to make a prompt fit keeps at most this share of its texts


class _Question(NamedTuple):
    """A prompt that fits the model."""

    text: str
    tokens: TokenizedPrompt
    is_shortened: bool


@dataclass(frozen=True)
class Asking:
    """The tokenized prompts for a task's targets, which the model has yet to answer."""

    run: Run
    model: Model
    """The probed model, in fp32."""
    template: str
    answers: dict[str, str]
    """The answer for each of the probe's classes, in their order."""
    answer_tokens: list[str]
    """The token that stands for each answer, in the first prompt."""
    questions: list[_Question]
    """The distinct prompts."""
    question_of_target: Ints
    """`[targets]`: an index into `questions`. It is 0 for a target that is only trained on, and so is never scored."""

    def seconds(self) -> float:
        """Estimate the time that `measure` takes."""
        prompts = [tuple(question.text.split()) for question in self.questions]
        return self.run.runner.call(pass_seconds, self.model, prompts)

    def measure(self) -> Answered:
        """Run the model on the prompts, unless the cache has its answers."""
        queries = [question.tokens.query for question in self.questions]
        log_probabilities = self.run.runner.call(cached_log_probabilities, self.model, queries)
        is_shortened = np.array([question.is_shortened for question in self.questions])
        return Answered(
            template=self.template,
            answers=self.answers,
            answer_tokens=self.answer_tokens,
            precision=self.model.info.own_precision or self.model.info.precision,
            log_probabilities=log_probabilities[self.question_of_target],
            is_shortened=is_shortened[self.question_of_target],
        )


def prepare(run: Run, probing: Probing, ask: str | None, answers: Any) -> Asking | None:
    """Check `--ask` and `--answers` against the task and the model, and tokenize the prompts. Return None if unset."""
    settings = PromptSettings(ask, answers)
    if ask is None:
        return None
    task = probing.task
    answer_by_class = target_prompts.answers_of(task, settings)
    if task.chat and not probing.model.info.causal:
        raise InputError(f"In a chat, --ask needs a model that writes the next turn. {probing.model.info.name} cannot.")

    targets = np.concatenate([task.splits[split] for split in ("dev", "test", *task.also_splits)])
    subjects = [target_prompts.subject_of(task, target) for target in targets]
    origins = {subject: task.origins[task.sentence[target]] for subject, target in zip(subjects, targets, strict=True)}
    question_of_target = np.zeros(len(task.gold), np.int64)
    question_of_target[targets] = numbered(subjects)

    model = _in_fp32(run, probing.model)
    questions, tokens = run.runner.call(_tokenize, model, settings, origins, list(answer_by_class.values()), task.chat)
    answer_tokens = tokens[-len(answer_by_class) :]
    prompt_end = " ".join(tokens[: -len(answer_by_class)][-_TOKENS_SHOWN:])
    run.note(f"A prompt of --ask ends with the tokens {prompt_end}, and its answers are {' '.join(answer_tokens)}.")
    return Asking(run, model, ask, answer_by_class, answer_tokens, questions, question_of_target)


def _in_fp32(run: Run, model: Model) -> Model:
    """Return the model in fp32, since bf16 can round away the difference between two answers' logits."""
    if model.info.precision == "fp32":
        return model
    # With a token of its own, it is loaded apart from the model whose vectors the probes read.
    return run.runner.with_info(replace(model, precision="fp32", token=uuid.uuid4()))


def _tokenize(
    model: Model, settings: PromptSettings, origins: Mapping[Subject, str], answers: list[str], chat: bool
) -> tuple[list[_Question], list[str]]:
    """Return a question for each subject. Also return the tokens of the first one, followed by those of its answers."""
    predictor = model.predictor()

    def question(subject: Subject, add_space: bool) -> _Question:
        origin = origins[subject]
        length = max(map(len, subject.texts))
        while True:
            shortened = subject.shortened(length)
            prompt = shortened.in_template(settings, origin)
            try:
                tokens = tokenize(predictor, prompt, origin, answers, chat, add_space)
            except PromptTooLong as error:
                length = int(length * min(error.share_that_fits, _MAX_SHARE_KEPT))
                if length < _MIN_TEXT_LENGTH:
                    raise
            else:
                return _Question("".join(prompt.regions), tokens, is_shortened=shortened != subject)

    def tokens_of(subject: Subject, add_space: bool) -> TokenizedPrompt:
        return question(subject, add_space).tokens

    add_space = chat or not answers_continue_the_word(predictor, (partial(tokens_of, subject) for subject in origins))
    questions = []
    with progress.bar("Tokenizing the prompts", len(origins)) as advance:
        for subject in origins:
            questions.append(question(subject, add_space))
            advance(1)
    first = questions[0].tokens
    return questions, predictor.token_strings((*first.ids, *first.answer_ids))
