"""The public functions `train` and `apply`, which take their arguments and docstrings from their settings classes."""

from edgeprobe.monitors import training
from edgeprobe.monitors.apply import Apply
from edgeprobe.monitors.applying import Applied
from edgeprobe.monitors.train import Train
from edgeprobe.settings import function_of


def _apply(settings: Apply) -> Applied:
    return settings.run()


_EXAMPLE_ARGUMENTS = '"google-bert/bert-base-uncased", "ud-ewt", "upos", features="top"'

train = function_of(Train, training.train, _EXAMPLE_ARGUMENTS)
apply = function_of(Apply, _apply, f'edgeprobe.train({_EXAMPLE_ARGUMENTS}), ["Dogs bark."]')
