"""Presenting a run's results: `tables` lays them out, and `reports` writes the files."""
