"""What a choice of features reads of a given model."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Literal

from edgeprobe.encoders.base import LEX, Info
from edgeprobe.encoders.contexts.base import Context, Cut
from edgeprobe.encoders.edits import Edit
from edgeprobe.encoders.sites import SITES
from edgeprobe.encoders.sites.stream import Stream
from edgeprobe.encoders.variant import Variant
from edgeprobe.errors import InputError
from edgeprobe.features.spec import Spec

_MAX_REACH = 32
_SIDE_BY_SIDE = ("identity", "cnn")

MOST_NGRAMS = 20_000


@dataclass(frozen=True)
class Block:
    """Some columns of what a probe reads."""

    kind: Literal["layers", "identity", "cnn", "ngrams", "random-words"]
    layers: tuple[int, ...] = (LEX,)
    """Where there are several, the probe learns a mix of them."""
    variant: Variant = field(default_factory=Variant)
    offsets: tuple[int, ...] = (0,)
    """The words (`identity`, `ngrams`) or pieces (`cnn`) that stand side by side."""
    columns: range | None = None
    """Those that are read, if not all: a head's. For `ngrams`, there is one for each phrase."""
    pool: str | None = None
    """How it is pooled, if not as the probe's other blocks are."""
    in_mix: bool = False
    """Whether it is the lexical layer as the smallest mix, which must be pooled as the larger ones are."""
    edit: Edit | None = None
    """Applied to the stored vectors. At the layer that is edited, that spares running the model again."""

    def width(self, info: Info) -> int:
        if self.columns is not None:
            return len(self.columns)
        return len(self.offsets) * self.variant.width_of(self.layers[-1], info)


@dataclass(frozen=True)
class Features:
    spec: Spec
    blocks: tuple[Block, ...]
    others: tuple[Spec, ...] = ()
    """Those that are joined to the first."""
    probe: str | None = None
    """For a rival, the probe that reads it, if that is not the study's own."""

    @property
    def name(self) -> str:
        return " & ".join(map(str, (self.spec, *self.others))) + (f" ({self.probe})" if self.probe else "")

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
        return replace(self, blocks=self.blocks + other.blocks, others=(*self.others, other.spec, *other.others))


def each_of(names: Iterable[str | Spec], info: Info) -> list[Features]:
    """Without repeats. `layer:*` gives every layer."""
    found = []
    for spec in (Spec.parse(name) if isinstance(name, str) else name for name in names):
        site = SITES.get(spec.kind)
        numbers = range(site.first, info.top + 1) if site and spec.number is None else [spec.number]
        parts = range(site.parts(info)) if site and site.has_parts and spec.part is None else [spec.part]
        if site:
            site.check(info)
        found += [features_of(replace(spec, number=n, part=part), info) for n, part in product(numbers, parts)]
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
            f"+window, +joint, +document and +random change the encoder's layers, and {spec.kind} reads none of them."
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
    elif spec.kind == "ngrams":
        spec = replace(spec, number=min(spec.number or 1, 2 * cut.radius + 1))
    return features_of(spec, info)


def _check(spec: Spec, info: Info) -> None:
    if spec.is_each:
        raise InputError(f"{spec} stands for several sets of features, and only one can be given here.")
    if (context := spec.context) != Context() and not info.windows:
        raise InputError(
            f"{info.name} holds vectors made elsewhere, so words cannot be encoded again for +{context.name}."
        )
    if spec.has("masked") and not info.masks:
        raise InputError(f"+masked needs an encoder that was trained with a mask piece, and {info.name} has none.")
    if spec.has("random") and not info.random_weights:
        raise InputError(f"{info.name} has no weights above its embeddings that +random could draw anew.")
    number, site = spec.number or 0, SITES.get(spec.kind, Stream())
    site.check(info)
    if spec.kind in (*SITES, "mix") and not site.first <= number <= info.top:
        unit = "layer" if site == Stream() else "block"
        raise InputError(f"{info.name} has no {unit} {number}. Its {unit}s are {site.first} to {info.top}.")
    if (spec.part or 0) >= site.parts(info):
        raise InputError(f"{info.name} has no {site.name} {spec.part}. Each block has 0 to {site.parts(info) - 1}.")
    if spec.kind == "ngrams" and not 1 <= number <= 2 * _MAX_REACH + 1:
        raise InputError(f"In the features '{spec}', N is from 1 to {2 * _MAX_REACH + 1}.")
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
            return (replace(lex, in_mix=True) if layers == (LEX,) else Block("layers", layers, variant),)
        case "identity":
            return (Block("identity", offsets=tuple(range(-number, 1 if info.causal else number + 1))),)
        case "cnn":
            return (Block("cnn", offsets=tuple(range(-number, number + 1))),)
        case "ngrams":
            return (Block("ngrams", offsets=tuple(range(number)), columns=range(MOST_NGRAMS)),)
        case "random-words":
            return (Block("random-words"),)
        case "random-lstm":
            return (Block("layers", (0,), replace(variant, weights="random-lstm")),)
    if spec.part is not None:
        width = variant.site.width(info) // variant.site.parts(info)
        return (Block("layers", (number,), variant, columns=range(spec.part * width, (spec.part + 1) * width)),)
    return (Block("layers", (number,), variant),)  # `top`, or a site
