//! Dates, crashes, limits and the commands around a run.
