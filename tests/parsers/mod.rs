//! Each parser, on input as people have it.
