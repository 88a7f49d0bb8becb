//! The `warpsim` command.

fn main() -> std::process::ExitCode {
    warpsim::command_line()
}
