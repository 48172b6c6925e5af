"""edge-train: the loop, photos and checkpoints that every kind of model shares, and the embedder's recipe."""
