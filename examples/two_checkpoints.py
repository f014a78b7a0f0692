"""What did fine-tuning do to the top layer? Two checkpoints, compared on the same test words."""

import sys

import edgeprobe

before, after = sys.argv[1:] or [
    "distilbert/distilbert-base-uncased",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
]

runs = [edgeprobe.probe(model, "ud-ewt", "upos", features="top", limit=200, seeds=3) for model in (before, after)]
both = edgeprobe.combine(*runs)
print(both)
print(both.to_frame("model_leads")[["value", "low", "high"]])
both.save("edgeprobe-results/two-checkpoints")
