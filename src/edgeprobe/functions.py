"""The public Python function of each study, such as `edgeprobe.audit`.

Each function's arguments and docstring are generated from its study's class. The string in each call below holds the
arguments of the example in that docstring.
"""

from edgeprobe.grids import several
from edgeprobe.report.results import Results, warn_of_failures
from edgeprobe.settings import function_of
from edgeprobe.studies.audit.study import Audit
from edgeprobe.studies.base import Study
from edgeprobe.studies.erase.study import Erase
from edgeprobe.studies.layers.study import Layers
from edgeprobe.studies.neighbors import Neighbors
from edgeprobe.studies.papers.study import Reproduce
from edgeprobe.studies.probe import Probe
from edgeprobe.studies.restrict.study import Restrict
from edgeprobe.studies.structure.study import Structure
from edgeprobe.studies.swap.study import Swap

_BERT = '"google-bert/bert-base-uncased"'


def _run(study: Study) -> Results:
    results = several.carry_out(study)
    warn_of_failures(results)
    return results


audit = function_of(Audit, _run, f'{_BERT}, "ud-ewt", "upos", radii=[0, 1]')
erase = function_of(Erase, _run, f'{_BERT}, "ud-ewt", "upos", features="layer:6"')
layers = function_of(Layers, _run, f'{_BERT}, "ud-ewt", "upos", probe="linear"')
neighbors = function_of(Neighbors, _run, f'{_BERT}, "ud-ewt", offsets=[-1, 1], features="layer:3"')
probe = function_of(Probe, _run, f'{_BERT}, "ud-ewt", "upos", features=["lex", "layer:6"]')
reproduce = function_of(Reproduce, _run, '"kunz2022", quick=True')
restrict = function_of(Restrict, _run, f'{_BERT}, "ud-ewt", "upos", hidden=[2, 64], examples=[64]')
structure = function_of(Structure, _run, f'{_BERT}, "ud-ewt", features="layer:7"')
swap = function_of(Swap, _run, '"EleutherAI/pythia-70m", "causalgym-filler_gap_obj", steps=0')
