"""The built-in families, a module each, imported on use."""
