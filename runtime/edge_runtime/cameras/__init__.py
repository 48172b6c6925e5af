"""Cameras of every kind, each kept running and read through one contract."""
