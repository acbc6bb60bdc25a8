fn main() -> std::process::ExitCode {
    mrrun::cli::main()
}
