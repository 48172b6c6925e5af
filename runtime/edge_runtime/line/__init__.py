"""A station on the line: its settings, triggers, recipes and main loop."""
