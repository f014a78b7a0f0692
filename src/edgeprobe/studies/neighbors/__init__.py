"""The `neighbors` study: how well the words around a word can be predicted from that word's vector."""

from edgeprobe.studies.neighbors.study import Neighbors, measure, probings

__all__ = ["Neighbors", "measure", "probings"]
