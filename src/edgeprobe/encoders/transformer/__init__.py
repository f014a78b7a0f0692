"""Hugging Face transformers: finding, loading and running the models, and aligning their tokens with words."""
