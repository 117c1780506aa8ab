fn main() -> std::process::ExitCode {
    cargo_faultloc::main()
}
