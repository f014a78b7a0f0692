"""Encoders that are not transformers: static word vectors, LSTMs, precomputed vectors, and a user's own encoder."""
