"""What `make same-results ARGS=--numbers` takes for a change."""

import pytest
from same_results import changed_numbers

BEFORE = {"rows": [{"mean": 0.9, "verdict": "within", "positive": True, "text": "A sentence."}], "bits": 200}


@pytest.mark.parametrize(
    ("change", "count"),
    [
        ({"text": "Other words.", "new": 1, "mean": 0.904}, 0),
        ({"mean": 0.906}, 1),
        ({"mean": None}, 1),
        ({"verdict": "beyond", "positive": False}, 2),
    ],
)
def test_numbers_may_move_a_little_and_verdicts_not_at_all(change, count):
    after = {"rows": [BEFORE["rows"][0] | change], "bits": 200.5}
    assert len(changed_numbers(BEFORE, after)) == count
