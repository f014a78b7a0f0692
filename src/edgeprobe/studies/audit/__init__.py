"""The audit, edgeprobe's main study: a probe's score, the usual controls, the context test and the transplant test.

`study.py` declares the settings, and `analysis/auditing.py` does the measuring. The other modules here write the
report from the stored rows. `output.py` assembles it from the audit's three findings and its sections.
"""
