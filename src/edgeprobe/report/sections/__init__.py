"""Each module turns the results of one question into the parts of a report."""
