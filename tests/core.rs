//! Job errors, input, records and publishing.
