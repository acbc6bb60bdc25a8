//! Plugins and commands.
