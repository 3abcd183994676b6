"""Findings: what is unusual about a maximum, in words."""
