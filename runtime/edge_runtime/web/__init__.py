"""The HTTP server: the live view, requests, metrics and health."""
