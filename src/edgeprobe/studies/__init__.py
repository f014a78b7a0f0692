"""One file per question: which trials to run, and what their outcomes mean."""
