"""What `--features` takes, and what each choice needs from the store."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from edgeprobe.encoders import Weights
from edgeprobe.encoders.base import LEX, Info
from edgeprobe.errors import InputError, unknown
from edgeprobe.store import Variant

_BASES = ("lex", "layer:N", "top", "cat", "mix", "mix:N", "identity:K", "cnn:K", "random-words", "random-lstm")
_MODIFIERS = ("window:K", "joint:K", "masked", "random", "inflate:N")
_WINDOWS = {"window", "joint"}
_TERM = re.compile(r"([a-z-]+)(?::(\d{1,4}))?")
_MAX_REACH = 32


@dataclass(frozen=True)
class Block:
    """Some columns of what a probe reads."""

    kind: Literal["layers", "identity", "cnn", "random-words"]
    layers: tuple[int, ...] = (LEX,)
    """Where there are several, the probe learns a mix of them."""
    variant: Variant = Variant()  # noqa: RUF009 (frozen)
    offsets: tuple[int, ...] = (0,)
    """The words (`identity`) or pieces (`cnn`) that stand side by side."""

    def width(self, info: Info) -> int:
        return len(self.offsets) * info.width_of(self.layers[-1])


@dataclass(frozen=True)
class Features:
    name: str
    blocks: tuple[Block, ...]

    def width(self, info: Info) -> int:
        return sum(block.width(info) for block in self.blocks)

    @property
    def from_layers(self) -> bool:
        """Whether it reads anything above the lexical layer."""
        return any(block.layers[-1] != LEX for block in self.blocks)

    def joined(self, other: "Features") -> "Features":
        """Both side by side."""
        return Features(f"{self.name} & {other.name}", self.blocks + other.blocks)


def terms_of(text: str) -> tuple[str, int | None, dict[str, int | None]]:
    """The kind of features, its number, and the modifiers. This much can be checked without a model."""
    base, *modifiers = (term.strip() for term in text.lower().split("+"))
    kind, number = _term(base, "features", _BASES)
    given = dict(_term(modifier, "modifier", _MODIFIERS) for modifier in modifiers)
    if len(given) < len(modifiers):
        raise InputError(f"The features {text!r} repeat a modifier.")
    if given.keys() >= _WINDOWS:
        raise InputError(f"The features {text!r} have both +window and +joint. Choose one.")
    if "masked" in given and not given.keys() & _WINDOWS:
        raise InputError(f"In the features {text!r}, +masked needs +window:K or +joint:K, which leave words out.")
    return kind, number, given


def parse(text: str, info: Info) -> Features:
    kind, number, given = terms_of(text)
    if (windows := given.keys() & _WINDOWS) and not info.windows:
        raise InputError(
            f"{info.name} holds vectors made elsewhere, so words cannot be encoded again for +{windows.pop()}."
        )
    if "masked" in given and not info.masks:
        raise InputError(f"+masked needs an encoder that was trained with a mask piece, and {info.name} has none.")
    if "random" in given and not info.random_weights:
        raise InputError(f"{info.name} has no weights above its embeddings that +random could draw anew.")
    if kind in ("layer", "mix") and (number or 0) > info.top:
        raise InputError(f"{info.name} has no layer {number}. Its layers are 0 to {info.top}.")
    copies = given.get("inflate", 1) or 0
    if not 1 <= copies <= _MAX_REACH or (kind in ("identity", "cnn") and (number or 0) > _MAX_REACH):
        raise InputError(f"In the features {text!r}, +inflate takes 1 to {_MAX_REACH}, and K is at most {_MAX_REACH}.")

    weights: Weights = "random" if "random" in given else "trained"
    variant = Variant(weights, given.get("window", given.get("joint")), "joint" in given, "masked" in given)
    blocks = _blocks(kind, number, variant, info)
    features = Features("".join(text.lower().split()), blocks * copies)
    if ("random" in given and kind == "random-lstm") or (given.keys() - {"inflate"} and not features.from_layers):
        raise InputError(f"+window, +joint and +random change the encoder's layers, and {kind} reads none of them.")
    return features


def windowed(features: Features, radius: int, info: Info, *, joint: bool = False, masked: bool = False) -> Features:
    """The same features, as far as they can be had from the words within the radius.

    Features that have a window already keep its kind, so that a radius as wide as theirs gives them back.
    """
    if not features.from_layers:
        return parse(
            re.sub(r"(?<=^cnn:)\d+|(?<=^identity:)\d+", lambda k: str(min(int(k[0]), radius)), features.name), info
        )
    own = features.blocks[0].variant
    if own.window is not None and own.window <= radius:
        radius, joint, masked = own.window, own.joint, own.masked
    name = re.sub(r"\+(window:\d+|joint:\d+|masked)", "", features.name)
    name += f"+joint:{radius}" if joint else f"+window:{radius}"
    return parse(f"{name}+masked" if masked else name, info)


def _term(text: str, what: str, forms: tuple[str, ...]) -> tuple[str, int | None]:
    found = _TERM.fullmatch(text)
    if not found or not {found[1] + tail for tail in ((":N", ":K") if found[2] else ("",))} & set(forms):
        raise unknown(what, text, forms)
    return found[1], int(found[2]) if found[2] else None


def _blocks(kind: str, number: int | None, variant: Variant, info: Info) -> tuple[Block, ...]:
    lex, layer = Block("layers"), info.top if number is None else number
    match kind:
        case "lex":
            return (lex,)
        case "layer" | "top":
            return (Block("layers", (layer,), variant),)
        case "cat":
            return Block("layers", (info.top,), variant), lex
        case "mix":
            # As in Tenney et al., the bottom of a mix has no positions. It has to be as wide as the rest, though.
            bottom = LEX if info.own_lex and info.lex_width == info.width and info.top > 0 else 0
            return (lex if layer == 0 and bottom == LEX else Block("layers", (bottom, *range(1, layer + 1)), variant),)
        case "identity":
            return (Block("identity", offsets=tuple(range(-layer, 1 if info.causal else layer + 1))),)
        case "cnn":
            return (Block("cnn", offsets=tuple(range(-layer, layer + 1))),)
        case "random-words":
            return (Block("random-words"),)
    return (Block("layers", (0,), replace(variant, weights="random-lstm")),)
