//! When to stop the traffic and report.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::console;

/// Due after a time, if one is set, or when it is interrupted.
pub struct Stop {
    signalled: Arc<AtomicBool>,
    after: Option<Duration>,
}

impl Stop {
    pub fn on_signal(after: Option<Duration>) -> io::Result<Self> {
        let signalled = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            // In this order, the first signal asks for the report and a second ends the process.
            signal_hook::flag::register_conditional_default(signal, Arc::clone(&signalled))?;
            signal_hook::flag::register(signal, Arc::clone(&signalled))?;
        }
        Ok(Self { signalled, after })
    }

    /// Whether a signal has come, or nobody is left to read the report.
    pub fn is_interrupted(&self) -> bool {
        self.signalled.load(Relaxed) || console::is_output_closed()
    }

    pub fn is_due(&self, started: Instant) -> bool {
        self.is_interrupted() || self.after.is_some_and(|after| started.elapsed() >= after)
    }
}
