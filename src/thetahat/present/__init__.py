"""Text from plain records."""
