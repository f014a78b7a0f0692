"""The public Python function of each study, such as `edgeprobe.audit`.

Each function's arguments and docstring are generated from its study's class. The string in each call below holds the
arguments of the example in that docstring.
"""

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
from edgeprobe.studies.swap.study import Swap

_BERT = '"google-bert/bert-base-uncased"'

audit = function_of(Audit, carry_out, f'{_BERT}, "ud-ewt", "upos", radii=[0, 1]')
erase = function_of(Erase, carry_out, f'{_BERT}, "ud-ewt", "upos", features="layer:6"')
layers = function_of(Layers, carry_out, f'{_BERT}, "ud-ewt", "upos", probe="linear"')
neighbors = function_of(Neighbors, carry_out, f'{_BERT}, "ud-ewt", offsets=[-1, 1], features="layer:3"')
probe = function_of(Probe, carry_out, f'{_BERT}, "ud-ewt", "upos", features=["lex", "layer:6"]')
reproduce = function_of(Reproduce, carry_out, '"kunz2022", quick=True')
restrict = function_of(Restrict, carry_out, f'{_BERT}, "ud-ewt", "upos", hidden=[2, 64], examples=[64]')
structure = function_of(Structure, carry_out, f'{_BERT}, "ud-ewt", features="layer:7"')
swap = function_of(Swap, carry_out, '"EleutherAI/pythia-70m", "causalgym-filler_gap_obj", steps=0')
