//! Standard output and standard error, either of which may be a pipe that its reader has closed.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

/// Writes a line to standard error. `eprintln!` would panic if that is closed.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Writes to standard output. A reader that has seen enough is no failure.
pub fn report(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// A run writes its report only at the end, so one with no end would never learn this by writing.
#[cfg(unix)]
pub fn is_output_closed() -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};

    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
    poll(&mut watched, Some(&Timespec::default())).is_ok()
        && (watched[0].revents()).intersects(PollFlags::ERR | PollFlags::HUP)
}

#[cfg(not(unix))]
pub fn is_output_closed() -> bool {
    false
}
