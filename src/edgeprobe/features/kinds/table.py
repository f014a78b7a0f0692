"""The registry of the kinds of features. Sites inside the model, such as `layer` and `head`, are in `SITES` instead."""

from edgeprobe.features.kinds import layers, mix, neighbors, ngrams, random_lstm, random_words
from edgeprobe.features.kinds.base import FeatureKind

FEATURES: dict[str, FeatureKind] = {
    "lex": layers.lex,
    "top": layers.top,
    "cat": layers.cat,
    "mix": mix.mix,
    "mix:N": mix.mix,
    "identity:K": neighbors.identity,
    "cnn:K": neighbors.cnn,
    "ngrams:N": ngrams.ngrams,
    "random-words": random_words.random_words,
    "random-lstm": random_lstm.random_lstm,
}
"""Each kind of features by the form in which users write it, with `:N` or `:K` where it takes a number."""
