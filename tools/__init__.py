"""What only this repository's own suite and CI use. It is not in the wheel."""
