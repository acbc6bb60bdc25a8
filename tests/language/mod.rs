//! Expressions, reducers, writers and recipes.
