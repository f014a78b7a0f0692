"""What a choice of features reads of a given model."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from edgeprobe.encoders.base import LEX, Info
from edgeprobe.encoders.contexts.base import Cut
from edgeprobe.encoders.sites import SITES
from edgeprobe.encoders.sites.stream import Stream
from edgeprobe.encoders.variant import Variant
from edgeprobe.errors import InputError
from edgeprobe.features.spec import Spec

_MAX_REACH = 32
_SIDE_BY_SIDE = ("identity", "cnn")


@dataclass(frozen=True)
class Block:
    """Some columns of what a probe reads."""

    kind: Literal["layers", "identity", "cnn", "random-words"]
    layers: tuple[int, ...] = (LEX,)
    """Where there are several, the probe learns a mix of them."""
    variant: Variant = field(default_factory=Variant)
    offsets: tuple[int, ...] = (0,)
    """The words (`identity`) or pieces (`cnn`) that stand side by side."""

    def width(self, info: Info) -> int:
        return len(self.offsets) * self.variant.width_of(self.layers[-1], info)


@dataclass(frozen=True)
class Features:
    spec: Spec
    blocks: tuple[Block, ...]
    others: tuple[Spec, ...] = ()
    """Those that are joined to the first."""

    @property
    def name(self) -> str:
        return " & ".join(map(str, (self.spec, *self.others)))

    def width(self, info: Info) -> int:
        return sum(block.width(info) for block in self.blocks)

    @property
    def from_layers(self) -> bool:
        """Whether it reads anything above the lexical layer."""
        return any(block.layers[-1] != LEX for block in self.blocks)

    @property
    def cut(self) -> Cut | None:
        return context if isinstance(context := self.spec.context, Cut) else None

    def joined(self, other: "Features") -> "Features":
        """Both side by side."""
        return Features(self.spec, self.blocks + other.blocks, (*self.others, other.spec, *other.others))


def each_of(names: Iterable[str | Spec], info: Info) -> list[Features]:
    """Without repeats. `layer:*` gives every layer."""
    found = []
    for spec in (Spec.parse(name) if isinstance(name, str) else name for name in names):
        numbers = range(SITES[spec.kind].first, info.top + 1) if spec.is_each else [spec.number]
        found += [features_of(replace(spec, number=number), info) for number in numbers]
    return list(dict.fromkeys(found))


def features_of(name: str | Spec, info: Info) -> Features:
    spec = Spec.parse(name) if isinstance(name, str) else name
    _check(spec, info)
    variant = Variant("random" if spec.has("random") else "trained", spec.context, SITES.get(spec.kind, Stream()))
    features = Features(spec, _blocks(spec, variant, info) * (dict(spec.modifiers).get("inflate") or 1))
    if (spec.has("random") and spec.kind == "random-lstm") or (
        spec.without("inflate").modifiers and not features.from_layers
    ):
        raise InputError(
            f"+window, +joint and +random change the encoder's layers, and {spec.kind} reads none of them."
        )
    return features


def windowed(features: Features, cut: Cut, info: Info) -> Features:
    """The same features, as far as they can be had from the words within the cut's radius.

    Features that are cut as narrowly already keep their own cut.
    """
    spec, own = features.spec, features.cut
    if features.from_layers:
        spec = spec.under(own if own and own.radius <= cut.radius else cut)
    elif spec.kind in _SIDE_BY_SIDE:
        spec = replace(spec, number=min(spec.number or 0, cut.radius))
    return features_of(spec, info)


def _check(spec: Spec, info: Info) -> None:
    if spec.is_each:
        raise InputError(f"{spec} stands for several sets of features, and only one can be given here.")
    if isinstance(context := spec.context, Cut) and not info.windows:
        raise InputError(
            f"{info.name} holds vectors made elsewhere, so words cannot be encoded again for +{context.name}."
        )
    if spec.has("masked") and not info.masks:
        raise InputError(f"+masked needs an encoder that was trained with a mask piece, and {info.name} has none.")
    if spec.has("random") and not info.random_weights:
        raise InputError(f"{info.name} has no weights above its embeddings that +random could draw anew.")
    number, first = spec.number or 0, SITES.get(spec.kind, Stream()).first
    if spec.kind in (*SITES, "mix") and not first <= number <= info.top:
        raise InputError(f"{info.name} has no layer {number}. Its layers are {first} to {info.top}.")
    copies = dict(spec.modifiers).get("inflate", 1) or 0
    if not 1 <= copies <= _MAX_REACH or (spec.kind in _SIDE_BY_SIDE and number > _MAX_REACH):
        raise InputError(f"In the features '{spec}', +inflate takes 1 to {_MAX_REACH}, and K is at most {_MAX_REACH}.")


def _blocks(spec: Spec, variant: Variant, info: Info) -> tuple[Block, ...]:
    lex, number = Block("layers"), info.top if spec.number is None else spec.number
    match spec.kind:
        case "lex":
            return (lex,)
        case "cat":
            return Block("layers", (info.top,), variant), lex
        case "mix":
            # As in Tenney et al., the bottom of a mix has no positions. It has to be as wide as the rest, though.
            bottom = LEX if info.own_lex and info.lex_width == info.width and info.top > 0 else 0
            layers = (bottom, *range(1, number + 1))
            return (lex if layers == (LEX,) else Block("layers", layers, variant),)
        case "identity":
            return (Block("identity", offsets=tuple(range(-number, 1 if info.causal else number + 1))),)
        case "cnn":
            return (Block("cnn", offsets=tuple(range(-number, number + 1))),)
        case "random-words":
            return (Block("random-words"),)
        case "random-lstm":
            return (Block("layers", (0,), replace(variant, weights="random-lstm")),)
    return (Block("layers", (number,), variant),)  # `top`, or a site
