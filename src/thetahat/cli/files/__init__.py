"""Files as people save them: bytes to a grid of cells, the table's place in that grid, cells to columns."""
