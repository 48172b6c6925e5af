"""Taking photos into a gallery, fitting it and loading it. None of it needs torch."""
