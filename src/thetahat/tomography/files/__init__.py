"""Projections in, images out."""
