//! `mrrun plugin`.

#[derive(clap::Subcommand)]
pub enum PluginCommand {}

pub fn run(command: &PluginCommand) -> u8 {
    match *command {}
}
