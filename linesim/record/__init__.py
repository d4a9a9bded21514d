"""The record of a call and of a run. Judges and reports read nothing else."""
