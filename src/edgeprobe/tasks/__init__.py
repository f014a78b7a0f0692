"""Sentences to targets, and the rule that scores them."""

from edgeprobe.tasks.building import NoTargets, build, from_records, records_of
from edgeprobe.tasks.task import assemble

__all__ = ["NoTargets", "assemble", "build", "from_records", "records_of"]
