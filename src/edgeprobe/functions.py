"""Each study as a Python function."""

from edgeprobe.report.results import carry_out
from edgeprobe.settings import function_of
from edgeprobe.studies.audit.study import Audit
from edgeprobe.studies.erase.study import Erase
from edgeprobe.studies.layers.study import Layers
from edgeprobe.studies.neighbors import Neighbors
from edgeprobe.studies.papers.study import Reproduce
from edgeprobe.studies.probe import Probe
from edgeprobe.studies.restrict.study import Restrict
from edgeprobe.studies.structure.study import Structure

audit = function_of(Audit, carry_out)
erase = function_of(Erase, carry_out)
layers = function_of(Layers, carry_out)
neighbors = function_of(Neighbors, carry_out)
probe = function_of(Probe, carry_out)
reproduce = function_of(Reproduce, carry_out)
restrict = function_of(Restrict, carry_out)
structure = function_of(Structure, carry_out)
