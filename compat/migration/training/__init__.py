"""Carrying training progress over: counters, schedules, coefficients and elapsed time."""
