fn main() -> std::process::ExitCode {
    sdfg_launch::cli::main().into()
}
