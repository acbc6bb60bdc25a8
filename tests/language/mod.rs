//! The job language: expressions, reducers, partitions and writers.

mod reference;
