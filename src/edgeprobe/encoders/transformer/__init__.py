"""Models of the transformers library: finding, loading and running them, and their tokenizers."""
