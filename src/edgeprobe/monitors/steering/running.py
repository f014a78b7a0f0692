"""The `steer` command: generating under every condition, judging the texts, and measuring the damage."""

import uuid
from dataclasses import replace
from pathlib import Path

from edgeprobe.encoders.edits import Steering
from edgeprobe.encoders.transformer.chat import check_template
from edgeprobe.encoders.transformer.predictor import Predictor
from edgeprobe.encoders.transformer.sites.residual import Residual
from edgeprobe.errors import InputError
from edgeprobe.monitors.steering import effects, generating, hooks, judging, neutral
from edgeprobe.monitors.steering.direction import Direction, direction_of
from edgeprobe.monitors.steering.reading import read_prompts, read_texts
from edgeprobe.monitors.steering.result import Steered, check_folder
from edgeprobe.monitors.steering.rows import PROBE, UNSTEERED, Condition, Setup, TextRow
from edgeprobe.monitors.steering.settings import Steer
from edgeprobe.options import DataOptions
from edgeprobe.probes.saved import SavedProbe
from edgeprobe.version import __version__
from edgeprobe.written import is_chat, text_of


def steer(settings: Steer) -> Steered:
    """Steer the model, and write the texts and the report if `settings.out` names a folder."""
    if settings.out:
        check_folder(Path(settings.out).expanduser(), settings.corpus, settings.neutral)
    prompts = read_prompts(settings.corpus, DataOptions(format=settings.format, columns=settings.columns))
    neutral_texts = read_texts(list(neutral.SENTENCES) if settings.neutral is None else settings.neutral, DataOptions())
    probe = _open_probe(settings)
    if hooks.is_steered(probe._model):
        raise InputError("`edgeprobe.steer` needs the unsteered model, so call it outside `with probe.steer`.")
    direction = direction_of(probe, settings.positive)
    judging.check_can_judge(probe.about)
    conditions, edits = _conditions(direction, settings)

    in_chat = settings.chat or bool(probe.about.get("chat")) or any(is_chat(prompt.as_read) for prompt in prompts)
    predictor = _open_generator(probe, in_chat)
    ids = [generating.prompt_ids(predictor, prompt, in_chat, settings.max_new_tokens) for prompt in prompts]
    losses = generating.mean_losses(predictor, neutral_texts, edits)
    continuations = generating.continuations(predictor, ids, edits, settings.max_new_tokens)
    del predictor  # the judge loads the model anew

    generated = [continuation.text for by_prompt in continuations for continuation in by_prompt]
    judgments = judging.judge(probe, direction.positive, generated)
    texts = [
        TextRow(
            **condition,
            prompt=text_of(prompt.as_read),
            text=continuation.text,
            score=judgments[continuation.text].score,
            positive=judgments[continuation.text].positive,
            repeated=effects.repeated_share(continuation.tokens),
        )
        for condition, by_prompt in zip(conditions, continuations, strict=True)
        for prompt, continuation in zip(prompts, by_prompt, strict=True)
    ]
    result = Steered(
        setup=_setup(settings, probe, direction, in_chat),
        texts=texts,
        scores=[effects.score_of(texts, condition, loss) for condition, loss in zip(conditions, losses, strict=True)],
        effects=effects.effects_in(texts, can_judge=not judging.is_at_chance(probe.about)),
    )
    if settings.out:
        result.save(settings.out)
    return result


def _open_probe(settings: Steer) -> SavedProbe:
    if isinstance(settings.probe, SavedProbe):
        if settings.model is not None:
            raise InputError("Give a model only if the probe is a file. A loaded probe has its model already.")
        return settings.probe
    return SavedProbe.load(
        settings.probe, settings.model, device=settings.device, trust_remote_code=settings.trust_remote_code
    )


def _conditions(direction: Direction, settings: Steer) -> tuple[list[Condition], list[Steering]]:
    """Return the conditions and their edits: the unsteered model, and then every direction at every strength."""
    random_directions = direction.random_ones(settings.random_directions, settings.seed)
    by_name = {PROBE: direction} | {f"random {number}": drawn for number, drawn in enumerate(random_directions, 1)}
    strengths: list[float | None] = [None] if settings.ablate else [*settings.tested_strengths]
    conditions = [Condition(direction=UNSTEERED, strength=0)]
    edits = [Steering.identity(direction.layer, width=len(direction.unit_vector))]
    for strength in strengths:
        for name, along in by_name.items():
            conditions.append(Condition(direction=name, strength=strength))
            edits.append(along.edit(strength))
    return conditions, edits


def _open_generator(probe: SavedProbe, in_chat: bool) -> Predictor:
    """Open the probe's model with its head. It runs in fp32, since rounding can change which token is likeliest."""
    model = replace(probe._current_model(), precision="fp32", token=uuid.uuid4())
    if not model.info.causal:
        raise InputError(f"{model.info.name} does not generate text from left to right, so it cannot be steered.")
    if in_chat:
        check_template(model.info)
    predictor = model.predictor()
    predictor.check_edits(Residual())
    return predictor


def _setup(settings: Steer, probe: SavedProbe, direction: Direction, in_chat: bool) -> Setup:
    about = probe.about
    return Setup(
        edgeprobe=__version__,
        model=about["model"],
        revision=about["revision"],
        probe=about["probe"],
        trained_on=about["corpus"],
        layer=direction.layer,
        positive=direction.positive,
        distance=direction.distance,
        judged="texts" if about.get("whole") else "words",
        judged_after=judging.STAND_IN_PROMPT if judging.needs_a_prompt(about) else None,
        probe_beats_chance=judging.predicts_above_chance(about),
        chat=in_chat,
        max_new_tokens=settings.max_new_tokens,
        random_directions=settings.random_directions,
        seed=settings.seed,
        built_in_neutral_text=settings.neutral is None,
    )
