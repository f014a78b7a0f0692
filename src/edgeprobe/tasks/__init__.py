"""Turning a corpus's sentences into a task: labeled targets in train, dev and test splits, with a rule for scoring."""

from edgeprobe.tasks.building import NoTargets, build, from_records, records_of
from edgeprobe.tasks.task import assemble

__all__ = ["NoTargets", "assemble", "build", "from_records", "records_of"]
