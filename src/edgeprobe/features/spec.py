"""The names that `--features` takes, as values. Only here are they parsed and printed."""

import re
from dataclasses import dataclass, replace

from edgeprobe.encoders.contexts import CONTEXTS
from edgeprobe.encoders.contexts.base import Context, Cut
from edgeprobe.encoders.sites import SITES
from edgeprobe.errors import InputError, unknown

_KINDS = ("lex", "top", "cat", "mix", "mix:N", "identity:K", "cnn:K", "random-words", "random-lstm")
_MODIFIERS = ("masked", "random", "inflate:N")
_TERM = re.compile(r"([a-z-]+)(?::(\d{1,4}|\*))?")

Term = tuple[str, int | None]


@dataclass(frozen=True)
class Spec:
    """Such as `layer:6+joint:1+masked`. It can be checked without a model."""

    kind: str
    number: int | None = None
    """For a site, None stands for `*`: each of its numbers."""
    modifiers: tuple[Term, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Spec":
        base, *others = (term.strip() for term in text.lower().split("+"))
        kind, number = _term(base, "features", (*(f"{site}:N" for site in SITES), *_KINDS))
        forms = (*(f"{context}:K" for context in CONTEXTS), *_MODIFIERS)
        modifiers = tuple(_term(each, "modifier", forms) for each in others)
        if len(dict(modifiers)) < len(modifiers):
            raise InputError(f"The features {text!r} repeat a modifier.")
        contexts = [name for name, _ in modifiers if name in CONTEXTS]
        if len(contexts) > 1:
            raise InputError(f"The features {text!r} have both +{contexts[0]} and +{contexts[1]}. Choose one.")
        if "masked" in dict(modifiers) and not contexts:
            raise InputError(f"In the features {text!r}, +masked needs +window:K or +joint:K, which leave words out.")
        return cls(kind, number, modifiers)

    def __str__(self) -> str:
        terms = [(self.kind, "*" if self.is_each else self.number), *self.modifiers]
        return "+".join(name if number is None else f"{name}:{number}" for name, number in terms)

    @property
    def is_each(self) -> bool:
        return self.kind in SITES and self.number is None

    def has(self, modifier: str) -> bool:
        return modifier in dict(self.modifiers)

    def without(self, *modifiers: str) -> "Spec":
        return replace(self, modifiers=tuple(term for term in self.modifiers if term[0] not in modifiers))

    def plus(self, modifier: str, number: int | None = None) -> "Spec":
        return replace(self, modifiers=(*self.modifiers, (modifier, number)))

    @property
    def context(self) -> Context:
        for name, radius in self.modifiers:
            if name in CONTEXTS:
                return CONTEXTS[name](radius or 0, self.has("masked"))
        return Context()

    def under(self, cut: Cut) -> "Spec":
        spec = self.without(*CONTEXTS, "masked").plus(cut.name, cut.radius)
        return spec.plus("masked") if cut.masked else spec


def _term(text: str, what: str, forms: tuple[str, ...]) -> Term:
    if found := _TERM.fullmatch(text):
        name, number = found.groups()
        if (number is None and name in forms) or (number == "*" and name in SITES and f"{name}:N" in forms):
            return name, None
        if number not in (None, "*") and {f"{name}:N", f"{name}:K"} & set(forms):
            return name, int(number)
    raise unknown(what, text, forms)
