"""The command lines. Each parses, calls the library and prints."""
