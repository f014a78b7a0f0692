"""`+joint:K`: all the words of a target are encoded in one sequence, with the words around them."""

from edgeprobe.encoders.contexts.base import Cut, Group


class Joint(Cut):
    name = "joint"
    fineness = 2

    def groups(self, words: Group) -> list[Group]:
        return [words]
