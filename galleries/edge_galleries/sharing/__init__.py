"""Signed versions, and the stores through which they reach stations. docs/syncing.md describes them."""
