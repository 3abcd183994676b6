"""Machine code: compiling with Numba, keeping the result on disk, and running it on all cores."""
