//! The `warpsim` command.

/// It asks for huge pages, without which a large GPU's state overflows the host's TLB.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    warpsim::command_line()
}
