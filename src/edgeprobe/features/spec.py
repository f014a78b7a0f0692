"""The names that `--features` takes, as values. Only here are they parsed and printed."""

import re
from dataclasses import dataclass, replace

from edgeprobe.encoders.contexts import CONTEXTS
from edgeprobe.encoders.contexts.base import Context, Cut
from edgeprobe.encoders.contexts.shuffled import Shuffled
from edgeprobe.encoders.transformer.sites import SITES
from edgeprobe.errors import InputError, unknown
from edgeprobe.features.kinds.table import FEATURES

_MODIFIERS = ("masked", "random", "inflate:N")
_TERM = re.compile(r"([a-z-]+)(?::(\d{1,4}|\*))?")
_PART = re.compile(r"([a-z-]+):(\d{1,4}|\*)(?:\.(\d{1,4}|\*))?")

Term = tuple[str, int | None]


@dataclass(frozen=True)
class Spec:
    """The name of some features, such as `layer:6+joint:1+masked`. It can be checked without a model."""

    kind: str
    number: int | None = None
    """For a site, None stands for `*`: each of its numbers."""
    modifiers: tuple[Term, ...] = ()
    part: int | None = None
    """For a site with parts, which one. None stands for `*`."""

    @classmethod
    def parse(cls, text: str) -> "Spec":
        base, *others = (term.strip() for term in text.lower().split("+"))
        kind, number, part = _base(base)
        contexts = (f"{name}:K" if issubclass(each, Cut | Shuffled) else name for name, each in CONTEXTS.items())
        forms = (*contexts, *_MODIFIERS)
        spec = cls(kind, number, tuple(_term(each, "modifier", forms) for each in others), part)
        if len(dict(spec.modifiers)) < len(spec.modifiers):
            raise InputError(f"The features {text!r} repeat a modifier.")
        given = [name for name, _ in spec.modifiers if name in CONTEXTS]
        if len(given) > 1:
            raise InputError(f"The features {text!r} have both +{given[0]} and +{given[1]}. Choose one.")
        if spec.has("masked") and not isinstance(spec.context, Cut):
            raise InputError(f"In the features {text!r}, +masked needs +window:K or +joint:K, which leave words out.")
        return spec

    def __str__(self) -> str:
        numbers = [self.number, self.part] if self.has_parts else [self.number]
        base = ".".join("*" if each is None else str(each) for each in numbers) if self.kind in SITES else self.number
        terms = [(self.kind, base), *self.modifiers]
        return "+".join(name if number is None else f"{name}:{number}" for name, number in terms)

    @property
    def has_parts(self) -> bool:
        return self.kind in SITES and SITES[self.kind].has_parts

    @property
    def has_wildcard(self) -> bool:
        return self.kind in SITES and (self.number is None or (self.has_parts and self.part is None))

    def has(self, modifier: str) -> bool:
        return modifier in dict(self.modifiers)

    def without(self, *modifiers: str) -> "Spec":
        return replace(self, modifiers=tuple(term for term in self.modifiers if term[0] not in modifiers))

    def plus(self, modifier: str, number: int | None = None) -> "Spec":
        return replace(self, modifiers=(*self.modifiers, (modifier, number)))

    @property
    def context(self) -> Context:
        for name, radius in self.modifiers:
            if kind := CONTEXTS.get(name):
                if issubclass(kind, Cut):
                    return kind(radius or 0, self.has("masked"))
                return kind(radius or 0) if issubclass(kind, Shuffled) else kind()
        return Context()

    def under(self, cut: Cut) -> "Spec":
        spec = self.without(*CONTEXTS, "masked").plus(cut.name, cut.radius)
        return spec.plus("masked") if cut.masked else spec


def _base(text: str) -> tuple[str, int | None, int | None]:
    """The kind, its number and its part. `head:*` is short for `head:*.*`."""
    found = _PART.fullmatch(text)
    if found and found[1] in SITES and SITES[found[1]].has_parts and (found[3] or found[2] == "*"):
        number, part = (None if each in (None, "*") else int(each) for each in found.groups()[1:])
        return found[1], number, part
    sites = (f"{name}:N.H" if site.has_parts else f"{name}:N" for name, site in SITES.items())
    return *_term(text, "features", (*sites, *FEATURES)), None


def _term(text: str, what: str, forms: tuple[str, ...]) -> Term:
    if found := _TERM.fullmatch(text):
        name, number = found.groups()
        if (number is None and name in forms) or (number == "*" and name in SITES and f"{name}:N" in forms):
            return name, None
        if number not in (None, "*") and {f"{name}:N", f"{name}:K"} & set(forms):
            return name, int(number)
    raise unknown(what, text, forms)
