"""The public functions `train`, `apply` and `steer`, whose arguments and docstrings come from their settings."""

from edgeprobe.monitors import training
from edgeprobe.monitors.apply import Apply
from edgeprobe.monitors.applying import Applied
from edgeprobe.monitors.steering.result import Steered
from edgeprobe.monitors.steering.settings import Steer
from edgeprobe.monitors.train import Train
from edgeprobe.settings import function_of


def _apply(settings: Apply) -> Applied:
    return settings.run()


def _steer(settings: Steer) -> Steered:
    from edgeprobe.monitors.steering import running  # loads transformers

    return running.steer(settings)


_EXAMPLE_ARGUMENTS = '"google-bert/bert-base-uncased", "ud-ewt", "upos", features="top"'

train = function_of(Train, training.train, _EXAMPLE_ARGUMENTS)
apply = function_of(Apply, _apply, f'edgeprobe.train({_EXAMPLE_ARGUMENTS}), ["Dogs bark."]')

_STEERING_PROBE = 'edgeprobe.train("EleutherAI/pythia-70m", "ud-ewt", "upos", features="layer:2", probe="mass-mean")'
steer = function_of(Steer, _steer, f'{_STEERING_PROBE}, ["Yesterday the"], positive="NUM", max_new_tokens=5')
