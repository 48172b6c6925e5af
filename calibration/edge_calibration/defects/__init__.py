"""From the features of past defects to a ranked, explained search (DefChars)."""
