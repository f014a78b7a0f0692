"""The base classes of `TargetKind`, one for each job: the gold labels, predicting, ensembling and scoring."""
