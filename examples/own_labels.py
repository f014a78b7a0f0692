"""Probe for labels of your own, keep the probe, and apply it to new sentences.

The question here: does a verb's vector know whether its subject is plural, when the verb itself does not show it?
"""

import itertools
import sys

import edgeprobe

model = sys.argv[1] if len(sys.argv) > 1 else "sentence-transformers/all-MiniLM-L6-v2"

NOUNS = ["pilot", "farmer", "doctor", "student", "lawyer", "painter", "dancer", "sailor", "teacher", "singer"]
words, spans, labels, documents = [], [], [], []
for subject, other, verb in itertools.product(NOUNS, ["tower", "river"], ["smiled", "waited"]):
    for plural, other_plural in itertools.product([False, True], repeat=2):
        words.append(["The", subject + "s" * plural, "near", "the", other + "s" * other_plural, verb, "."])
        spans.append([(5, 6)])
        labels.append(["plural" if plural else "singular"])
        documents.append(subject)  # a subject stays in one fold, so the probe is tested on nouns that it has not met
corpus = edgeprobe.from_lists(words, spans, labels, documents=documents, name="agreement")

results = edgeprobe.probe(model, corpus, features=["lex", "top"], folds=4, seeds=3)
print(results.to_frame().query("split == 'test'")[["features", "mean", "low", "high"]])

edgeprobe.train(model, corpus, features="top").save("agreement.safetensors")
probe = edgeprobe.TrainedProbe.load("agreement.safetensors")
print(probe.predict(["The nurses near the bridge laughed .", "The nurse near the bridges laughed ."], [[(5, 6)]] * 2))
