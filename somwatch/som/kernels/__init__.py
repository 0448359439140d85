"""The compiled forms of the innermost loops. Importing one of these modules imports Numba."""
