"""Where data meets models: the Python calls, and the work that the commands share with them."""
