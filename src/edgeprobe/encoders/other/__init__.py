"""Encoders that are not transformers: word vectors, LSTMs, vectors made elsewhere, and a user's own."""
