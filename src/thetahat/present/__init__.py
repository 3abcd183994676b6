"""Text, HTML and figures from plain records."""
