"""The sequential kernels, written for Numba. Only `records` and `loader` may be imported from outside."""
