//! The `frbm` program. Its code is in the library, so that the Python package can run it too.

use std::process::ExitCode;

fn main() -> ExitCode {
    frbm::cli::main(std::env::args_os().collect()).into()
}
