"""What is stored: the bundle format, the patch index and the prototype bank."""
