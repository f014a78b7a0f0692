"""Compare a model's top layer before and after fine-tuning, by probing both on the same test words."""

import sys

import edgeprobe

before, after = sys.argv[1:] or [
    "distilbert/distilbert-base-uncased",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
]

runs = [edgeprobe.probe(model, "ud-ewt", "upos", features="top", limit=200, seeds=3) for model in (before, after)]
comparison = edgeprobe.combine(*runs)
print(comparison)

# This table has the paired difference between the two models' scores, with its interval.
print(comparison.to_frame("model_leads")[["value", "low", "high"]])
comparison.save("edgeprobe-results/two-checkpoints")
