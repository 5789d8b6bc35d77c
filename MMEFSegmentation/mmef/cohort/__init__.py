"""Many cases: running them into one folder, and reviewing that folder worst first."""
