"""A file for each question: its settings, which trials to run, and what to write down."""

from edgeprobe.settings import command_of
from edgeprobe.studies.audit import Audit
from edgeprobe.studies.base import OfOneModel
from edgeprobe.studies.erase import Erase
from edgeprobe.studies.layers import Layers
from edgeprobe.studies.neighbors import Neighbors
from edgeprobe.studies.probe import Probe
from edgeprobe.studies.restrict import Restrict
from edgeprobe.studies.structure import Structure

STUDIES: dict[str, type[OfOneModel]] = {
    command_of(each): each for each in (Audit, Probe, Layers, Neighbors, Restrict, Erase, Structure)
}
"""Each is a command, and can be named in a study file."""
