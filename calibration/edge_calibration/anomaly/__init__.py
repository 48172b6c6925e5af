"""What is unlike the good photos, cell by cell of the embedder's feature map."""
