"""What a number, a word, a quality, a marker, a time and a name pattern mean.

Files and every decoder ask here, so that a value means the same however it arrives.
"""
