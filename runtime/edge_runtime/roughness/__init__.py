"""Roughness grades (MTFE-Net): windows, their texture features, and the grader."""
