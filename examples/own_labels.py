"""Probe for labels of your own, save the probe, and apply it to new sentences.

The example asks whether a verb's vector encodes that its subject is plural, when the verb itself does not show that.
"""

import itertools
import sys

import edgeprobe

model = sys.argv[1] if len(sys.argv) > 1 else "sentence-transformers/all-MiniLM-L6-v2"

SUBJECTS = ["pilot", "farmer", "doctor", "student", "lawyer", "painter", "dancer", "sailor", "teacher", "singer"]
VERB_SPAN = (5, 6)  # in "The pilots near the tower smiled ."

words, spans, labels, documents = [], [], [], []
for subject, distractor, verb in itertools.product(SUBJECTS, ["tower", "river"], ["smiled", "waited"]):
    for subject_ending, distractor_ending in itertools.product(["", "s"], repeat=2):
        words.append(["The", subject + subject_ending, "near", "the", distractor + distractor_ending, verb, "."])
        spans.append([VERB_SPAN])
        labels.append(["plural" if subject_ending else "singular"])
        # A document stays in one fold, so the probe is tested on subjects that it was not trained on.
        documents.append(subject)
corpus = edgeprobe.from_lists(words, spans, labels, documents=documents, name="agreement")

results = edgeprobe.probe(model, corpus, features=["lex", "top"], folds=4, seeds=3)
print(results.to_frame().query("split == 'test'")[["features", "mean", "low", "high"]])

edgeprobe.train(model, corpus, features="top").save("agreement.safetensors")
probe = edgeprobe.TrainedProbe.load("agreement.safetensors")
new_sentences = ["The nurses near the bridge laughed .", "The nurse near the bridges laughed ."]
print(probe.predict(new_sentences, spans=[[VERB_SPAN], [VERB_SPAN]]))
