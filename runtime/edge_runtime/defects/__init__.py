"""Defect regions, their 38 features (DefChars), and the past defects that they resemble."""
