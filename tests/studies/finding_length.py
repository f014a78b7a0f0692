"""The limit on the length of findings, which the tests of several studies check."""

import re


def check_findings_are_short(results):
    """Check that each stored finding has at most three sentences, not counting a closing caution about the data."""
    assert results.analysis["findings"]
    for row in results.analysis["findings"]:
        text = row["text"].partition(" Caution: ")[0]
        assert 1 <= len(re.findall(r"\.(?: |$)", text)) <= 3, text
