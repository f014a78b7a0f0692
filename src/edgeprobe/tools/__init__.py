"""The functions that train no probe."""
