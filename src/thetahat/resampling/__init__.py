"""Replicate data and batched refits."""
