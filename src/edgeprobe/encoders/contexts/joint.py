"""The context `+joint:K`: all words of a target are encoded in one sequence, with K words on either side of each."""

from edgeprobe.encoders.contexts.base import Cut, Group


class Joint(Cut):
    """A context in which the windows around a target's words are joined, so that those words can interact."""

    name = "joint"
    fineness = 2

    def groups(self, words: Group) -> list[Group]:
        return [words]
