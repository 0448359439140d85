"""One module a command, each with a function of its own name: parse, call, print.

Heavy imports stay inside that function, so that `--help` is quick.
"""
