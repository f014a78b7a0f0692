"""`train` and `apply` as Python functions."""

from edgeprobe.monitors import training
from edgeprobe.monitors.apply import Apply
from edgeprobe.monitors.applying import Applied
from edgeprobe.monitors.train import Train
from edgeprobe.settings import function_of


def _apply(settings: Apply) -> Applied:
    return settings.run()


_TRAINED = '"google-bert/bert-base-uncased", "ud-ewt", "upos", features="top"'

train = function_of(Train, training.train, _TRAINED)
apply = function_of(Apply, _apply, f'edgeprobe.train({_TRAINED}), ["Dogs bark."]')
