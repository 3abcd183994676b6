"""The numbers behind each kind of plot, gathered from a fit into panels."""
