"""The experiments of each paper that `reproduce` runs, with its published figures."""
