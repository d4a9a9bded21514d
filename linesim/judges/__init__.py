"""The judges, which read a call's record and its recording and give verdicts."""
