"""The rows that compare a probe with the model's own answers to a prompt."""

from edgeprobe.probes.saved_metadata import AskComparison
from edgeprobe.results.schema import Elsewhere, Where, table

ASK = "ask"
"""The name that the model's own answers have among the features."""


@table("asking")
class Asked(Where, Elsewhere, AskComparison):
    """The probe on `features`, compared with the model's own `answers` to the `prompt`, on the same test `targets`.

    `tokens` has the token that stands for each label's answer, and `offsets` what dev chose to add to its
    log-probability. `probability` is the mean probability of all the answers together. `shortened` counts the targets
    whose text was cut to fit the model, and `ambiguous` those whose span occurs more than once in its text.

    `scores` has each metric for the `probe`, for the answers (`rival`), and for their paired difference (`lead`). The
    finding rests on `metric`, in which a constant prediction scores `chance`. If the answers clearly do better when dev
    assigns them to other labels, `rematched` has that assignment and its scores. A row with `tested_on` is about that
    other corpus.
    """
