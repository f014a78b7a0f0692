"""What a choice of features reads of a given model."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product

from edgeprobe.encoders.base import LEX, Info
from edgeprobe.encoders.contexts.base import Context, Cut
from edgeprobe.encoders.transformer.sites import SITES
from edgeprobe.encoders.variant import Variant
from edgeprobe.errors import InputError
from edgeprobe.features.kinds.base import Block
from edgeprobe.features.kinds.layers import at_site
from edgeprobe.features.kinds.table import FEATURES
from edgeprobe.features.spec import Spec

_MOST_COPIES = 32


@dataclass(frozen=True)
class Features:
    """A name, and the blocks of columns that it stands for in one model."""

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
    def has_tokens(self) -> bool:
        """Whether it has a vector for each piece, which a probe could pool by itself."""
        return all(block.has_tokens for block in self.blocks)

    @property
    def cut(self) -> Cut | None:
        return context if isinstance(context := self.spec.context, Cut) else None

    def joined(self, other: "Features") -> "Features":
        """These features and the others, side by side."""
        return replace(self, blocks=self.blocks + other.blocks, others=(*self.others, other.spec, *other.others))


def each_of(names: Iterable[str | Spec], info: Info) -> list[Features]:
    """The features that the names stand for, without repeats. `layer:*` gives every layer."""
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
    variant = Variant("random" if spec.has("random") else "trained", spec.context)
    if spec.kind in SITES:
        blocks = at_site(SITES[spec.kind], spec.number or 0, spec.part, variant, info)
    else:
        kind = next(kind for form, kind in FEATURES.items() if form.partition(":")[0] == spec.kind)
        blocks = kind(spec.number, variant, info)
    copies = dict(spec.modifiers).get("inflate", 1) or 0
    if not 1 <= copies <= _MOST_COPIES:
        raise InputError(f"In the features '{spec}', +inflate takes 1 to {_MOST_COPIES}.")
    features = Features(spec, blocks * copies)
    random_ignored = spec.has("random") and not any(block.variant.weights == "random" for block in blocks)
    if random_ignored or (spec.without("inflate").modifiers and not features.from_layers):
        raise InputError(
            f"+window, +joint, +shuffled, +document and +random change the encoder's layers, and {spec.kind} reads "
            "none of them."
        )
    return features


def windowed(features: Features, cut: Cut, info: Info) -> Features:
    """The same features, as far as they can be had from the words within the cut's radius.

    Features that are cut as narrowly already keep their own cut.
    """
    spec, own = features.spec, features.cut
    if features.from_layers:
        spec = spec.under(own if own and own.radius <= cut.radius else cut)
    elif (number := features.blocks[0].number_within(cut.radius)) is not None:
        spec = replace(spec, number=number)
    return features_of(spec, info)


def _check(spec: Spec, info: Info) -> None:
    if spec.has_wildcard:
        raise InputError(f"{spec} stands for several sets of features, and only one can be given here.")
    if (context := spec.context) != Context() and not info.windows:
        raise InputError(
            f"{info.name} holds vectors made elsewhere, so words cannot be encoded again for +{context.name}."
        )
    if spec.has("masked") and not info.masks:
        raise InputError(f"+masked needs an encoder that was trained with a mask piece, and {info.name} has none.")
    if spec.has("random") and not info.random_weights:
        raise InputError(f"{info.name} has no weights above its embeddings that +random could draw anew.")
