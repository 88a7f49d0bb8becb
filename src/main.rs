//! The `warpsim` command.

#[global_allocator]
static ALLOCATOR: warpsim::Allocator = warpsim::Allocator;

fn main() -> std::process::ExitCode {
    warpsim::command_line()
}
