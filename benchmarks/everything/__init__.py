"""Every command, route, source and Python call: small and large, with Numba and without."""
