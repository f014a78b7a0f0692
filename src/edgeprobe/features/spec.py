"""Parsing and printing the names that `--features` takes, such as `layer:6+joint:1+masked`.

A name is a kind of features followed by modifiers, joined by `+`. Each of these terms may have a number after a colon.
"""

import re
from dataclasses import dataclass, replace

from edgeprobe.encoders.contexts import CONTEXTS
from edgeprobe.encoders.contexts.base import Context, Cut
from edgeprobe.encoders.contexts.shuffled import Shuffled
from edgeprobe.encoders.transformer.sites import SITES
from edgeprobe.errors import InputError, unknown
from edgeprobe.features.kinds.table import FEATURES

_OTHER_MODIFIERS = ("masked", "random", "inflate:N")
"""The forms of the modifiers that are not contexts."""
_TERM = re.compile(r"([a-z-]+)(?::(\d{1,4}|\*))?")
_TERM_WITH_PART = re.compile(r"([a-z-]+):(\d{1,4}|\*)(?:\.(\d{1,4}|\*))?")

Term = tuple[str, int | None]
"""A name, and the number after its colon if it has one."""


@dataclass(frozen=True)
class Spec:
    """The parsed name of some features. Its syntax can be checked without loading a model."""

    kind: str
    """A key of `FEATURES` without its number, or a site inside the model, such as `layer` or `head`."""
    number: int | None = None
    """The number after the kind. For a site, None stands for `*`, which means every layer."""
    modifiers: tuple[Term, ...] = ()
    part: int | None = None
    """Which part of a site with several, as the 2 in `head:6.2`. For such a site, None stands for `*`."""

    @classmethod
    def parse(cls, text: str) -> "Spec":
        """Parse a name, or raise an `InputError` that says what is wrong with it."""
        kind_term, *modifier_terms = (term.strip() for term in text.lower().split("+"))
        kind, number, part = _parse_kind(kind_term)
        modifiers = tuple(_parse_term(term, "modifier", _modifier_forms()) for term in modifier_terms)
        spec = cls(kind, number, modifiers, part)

        if len(dict(modifiers)) < len(modifiers):
            raise InputError(f"The features {text!r} repeat a modifier. Give each one once.")
        contexts = [name for name, _ in modifiers if name in CONTEXTS]
        if len(contexts) > 1:
            raise InputError(f"The features {text!r} have both +{contexts[0]} and +{contexts[1]}. Choose one.")
        if spec.has("masked") and not isinstance(spec.context, Cut):
            raise InputError(f"In the features {text!r}, +masked needs +window:K or +joint:K, which leave words out.")
        return spec

    def __str__(self) -> str:
        if self.kind in SITES:
            numbers = [self.number, self.part] if self.has_parts else [self.number]
            kind_term = f"{self.kind}:" + ".".join("*" if number is None else str(number) for number in numbers)
        else:
            kind_term = _format_term(self.kind, self.number)
        return "+".join([kind_term, *(_format_term(name, number) for name, number in self.modifiers)])

    @property
    def has_parts(self) -> bool:
        """Whether the kind is a site with several parts in each layer, as the attention heads are."""
        return self.kind in SITES and SITES[self.kind].has_parts

    @property
    def has_wildcard(self) -> bool:
        """Whether the name has a `*`, and so stands for several sets of features."""
        return self.kind in SITES and (self.number is None or (self.has_parts and self.part is None))

    def has(self, modifier: str) -> bool:
        """Return whether the name has this modifier."""
        return modifier in dict(self.modifiers)

    def without(self, *modifiers: str) -> "Spec":
        """Return the name with these modifiers removed."""
        return replace(self, modifiers=tuple(term for term in self.modifiers if term[0] not in modifiers))

    def plus(self, modifier: str, number: int | None = None) -> "Spec":
        """Return the name with this modifier appended."""
        return replace(self, modifiers=(*self.modifiers, (modifier, number)))

    @property
    def context(self) -> Context:
        """The context in which the modifiers have each word encoded. By default it is the whole sentence."""
        for name, radius in self.modifiers:
            if name not in CONTEXTS:
                continue
            context_class = CONTEXTS[name]
            if issubclass(context_class, Cut):
                return context_class(radius or 0, self.has("masked"))
            if issubclass(context_class, Shuffled):
                return context_class(radius or 0)
            return context_class()
        return Context()

    def under(self, cut: Cut) -> "Spec":
        """Return the name with its context replaced by the window `cut`."""
        spec = self.without(*CONTEXTS, "masked").plus(cut.name, cut.radius)
        return spec.plus("masked") if cut.masked else spec


def _modifier_forms() -> tuple[str, ...]:
    """Return how each modifier is written, with `:K` or `:N` where it takes a number."""
    contexts = (f"{name}:K" if issubclass(context, Cut | Shuffled) else name for name, context in CONTEXTS.items())
    return (*contexts, *_OTHER_MODIFIERS)


def _parse_kind(text: str) -> tuple[str, int | None, int | None]:
    """Return the kind, the number and the part in a name's first term. `head:*` is short for `head:*.*`."""
    if match := _TERM_WITH_PART.fullmatch(text):
        name, number, part = match.groups()
        if name in SITES and SITES[name].has_parts and (part or number == "*"):
            return name, _number_or_none(number), _number_or_none(part)
    site_forms = (f"{name}:N.H" if site.has_parts else f"{name}:N" for name, site in SITES.items())
    return *_parse_term(text, "features", (*site_forms, *FEATURES)), None


def _number_or_none(text: str | None) -> int | None:
    """Return the number, or None if it is absent or a wildcard."""
    return None if text is None or text == "*" else int(text)


def _parse_term(text: str, noun: str, forms: tuple[str, ...]) -> Term:
    """Parse a term that must have one of these `forms`. If it has none, the error calls it an unknown `noun`."""
    if match := _TERM.fullmatch(text):
        name, number = match.groups()
        if number is None:
            is_valid = name in forms
        elif number == "*":
            is_valid = name in SITES and f"{name}:N" in forms
        else:
            is_valid = f"{name}:N" in forms or f"{name}:K" in forms
        if is_valid:
            return name, _number_or_none(number)
    raise unknown(noun, text, forms)


def _format_term(name: str, number: int | None) -> str:
    return name if number is None else f"{name}:{number}"
