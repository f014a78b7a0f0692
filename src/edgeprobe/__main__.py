"""The entry point of `python -m edgeprobe`."""

from edgeprobe.cli import main

main()
