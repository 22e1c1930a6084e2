//! Stopping a training run in good order on a signal.

use std::{
    io,
    sync::{Arc, atomic::AtomicBool},
};

use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag,
};

use super::INTERRUPTED;

/// From now on, a signal to end the process sets `stop` instead. A second Ctrl-C does end it, at once.
pub fn set_on_signal(stop: &Arc<AtomicBool>) -> io::Result<()> {
    // Handlers run in this order, so the shutdown finds `pressed` set only on the second Ctrl-C.
    let pressed = Arc::new(AtomicBool::new(false));
    flag::register_conditional_shutdown(SIGINT, INTERRUPTED.into(), Arc::clone(&pressed))?;
    flag::register(SIGINT, pressed)?;
    flag::register(SIGINT, Arc::clone(stop))?;
    flag::register(SIGTERM, Arc::clone(stop))?;
    #[cfg(unix)]
    if !ignores_hangups() {
        flag::register(signal_hook::consts::SIGHUP, Arc::clone(stop))?;
    }
    Ok(())
}

/// Whether the run is meant to outlive its terminal, as under `nohup`. A handler would undo that.
#[cfg(unix)]
fn ignores_hangups() -> bool {
    use std::io::IsTerminal;

    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    match mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok()) {
        // The mask has a bit for each signal, from signal 1 up.
        Some(ignored) => ignored >> (signal_hook::consts::SIGHUP - 1) & 1 == 1,
        // Only Linux tells. Elsewhere `nohup` shows in that it takes standard error off the terminal.
        None => !io::stderr().is_terminal(),
    }
}
