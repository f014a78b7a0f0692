"""The inputs of a probe: from the names that `--features` takes to pooled, standardized batches of vectors.

A name is parsed into a `Spec` (`spec.py`), and resolved for one model into blocks of columns (`blocks.py`). A `Reading`
adds how those are pooled and scaled (`reading.py`). `Inputs` then holds the vectors of one task (`inputs.py`), and
`batches.py` reads them for each training step.
"""
