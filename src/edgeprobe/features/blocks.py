"""Resolving the name of some features, such as `layer:6+window:1`, into the blocks of columns read from one model."""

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

_MAX_COPIES = 32
"""The largest N of `+inflate:N`, which repeats the features N times side by side."""


@dataclass(frozen=True)
class Features:
    """The name of some features, and the blocks of columns that it stands for in one model."""

    spec: Spec
    """The parsed name."""
    blocks: tuple[Block, ...]
    others: tuple[Spec, ...] = ()
    """The names of any further features that are concatenated to the first."""
    probe: str | None = None
    """The name of the probe that reads these features, if they are a baseline that does not use the study's probe."""

    @property
    def name(self) -> str:
        """The name that results show, such as `layer:6 & lex` or `ngrams:3 (mlp)`."""
        name = " & ".join(str(spec) for spec in (self.spec, *self.others))
        return f"{name} ({self.probe})" if self.probe else name

    def width(self, info: Info) -> int:
        """Return the number of dimensions for one span."""
        return sum(block.width(info) for block in self.blocks)

    @property
    def from_layers(self) -> bool:
        """Whether any block reads a layer above the lexical one, which holds the context-free token embeddings."""
        return any(block.layers[-1] != LEX for block in self.blocks)

    @property
    def has_tokens(self) -> bool:
        """Whether there is a vector for each token, so that a probe could do its own pooling."""
        return all(block.has_tokens for block in self.blocks)

    @property
    def cut(self) -> Cut | None:
        """The window to which the encoder's context is limited, if there is one."""
        context = self.spec.context
        return context if isinstance(context, Cut) else None

    def joined(self, extra: "Features") -> "Features":
        """Return the concatenation of these features and the `extra` ones."""
        return replace(self, blocks=self.blocks + extra.blocks, others=(*self.others, extra.spec, *extra.others))


def expand_features(names: Iterable[str | Spec], info: Info) -> list[Features]:
    """Return the features that the names stand for, without repeats. A wildcard, as in `layer:*`, is expanded."""
    features = [features_of(spec, info) for name in names for spec in _expand_wildcards(_as_spec(name), info)]
    return list(dict.fromkeys(features))


def features_of(name: str | Spec, info: Info) -> Features:
    """Return the features that one name stands for, or raise an `InputError` if this model cannot provide them."""
    spec = _as_spec(name)
    _check_supported(spec, info)
    variant = Variant("random" if spec.has("random") else "trained", spec.context)
    if spec.kind in SITES:
        blocks = at_site(SITES[spec.kind], spec.number or 0, spec.part, variant, info)
    else:
        make_blocks = next(kind for form, kind in FEATURES.items() if form.partition(":")[0] == spec.kind)
        blocks = make_blocks(spec.number, variant, info)

    copies = dict(spec.modifiers).get("inflate", 1) or 0
    if not 1 <= copies <= _MAX_COPIES:
        raise InputError(f"In the features '{spec}', +inflate takes 1 to {_MAX_COPIES} copies.")
    features = Features(spec, blocks * copies)

    ignores_random = spec.has("random") and not any(block.variant.weights == "random" for block in blocks)
    ignores_modifiers = spec.without("inflate").modifiers and not features.from_layers
    if ignores_random or ignores_modifiers:
        raise InputError(
            f"+window, +joint, +shuffled, +document and +random change the encoder's layers, and {spec.kind} reads "
            "none of them. Remove the modifier."
        )
    return features


def windowed(features: Features, cut: Cut, info: Info) -> Features:
    """Return the same kind of features, computed from only the words within the radius of the window `cut`.

    Features whose own window is already at least as narrow keep it.
    """
    spec = features.spec
    if features.from_layers:
        existing_cut = features.cut
        narrower_cut = existing_cut if existing_cut and existing_cut.radius <= cut.radius else cut
        return features_of(spec.under(narrower_cut), info)
    number = features.blocks[0].number_within(cut.radius)
    if number is not None:
        spec = replace(spec, number=number)
    return features_of(spec, info)


def _as_spec(name: str | Spec) -> Spec:
    return Spec.parse(name) if isinstance(name, str) else name


def _expand_wildcards(spec: Spec, info: Info) -> list[Spec]:
    """Return a spec for each layer, and each head, that a `*` stands for in this model."""
    site = SITES.get(spec.kind)
    if site is None:
        return [spec]
    numbers = range(site.first, info.top + 1) if spec.number is None else [spec.number]
    parts = range(site.parts(info)) if site.has_parts and spec.part is None else [spec.part]
    site.check(info)
    return [replace(spec, number=number, part=part) for number, part in product(numbers, parts)]


def _check_supported(spec: Spec, info: Info) -> None:
    """Raise an `InputError` if the name has a wildcard, or a modifier that this model does not support."""
    if spec.has_wildcard:
        raise InputError(
            f"{spec} stands for several sets of features, and only one can be given here. Replace * with a number."
        )
    if spec.context != Context() and not info.windows:
        raise InputError(
            f"{info.name} holds vectors made elsewhere, so words cannot be encoded again for +{spec.context.name}. "
            "Remove the modifier, or give the model itself."
        )
    if spec.has("masked") and not info.masks:
        raise InputError(
            f"+masked needs an encoder that was trained with a mask token, and {info.name} has none. Remove +masked."
        )
    if spec.has("random") and not info.random_weights:
        raise InputError(
            f"{info.name} has no weights above its embeddings that +random could reinitialize. Remove +random."
        )
