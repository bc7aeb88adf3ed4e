"""Launches and schedules workers, and spends the budget."""
