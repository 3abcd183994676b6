"""Simulation studies, bounds and the audit."""
