"""Readers for files as people bring them: images, folders of images, and tables that list them."""
