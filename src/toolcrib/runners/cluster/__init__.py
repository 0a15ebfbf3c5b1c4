"""Runs on many machines: any node stores a run, Temporal hands it to a worker, and the journal fences off the rest."""
