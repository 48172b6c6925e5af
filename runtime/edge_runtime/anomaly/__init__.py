"""Finding what is unlike the good photos, without a mask."""
