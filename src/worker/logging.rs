//! The worker's messages to the `log` facade.

use std::fmt;
use std::string::String;
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::time::Duration;

/// How long the worker waits for the logger.
const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// With this many calls stuck in the logger, further warnings are skipped.
const MOST_CALLS: usize = 4;

#[derive(Clone, Copy)]
pub(super) enum Warning {
    /// A queue's attempts that have failed in a row.
    Failing(u64),
    Recovered,
    /// Items given up.
    Dropped(u64),
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failing(attempts) => write!(
                f,
                "a queue's exports are failing, {attempts} in a row so far. Set `on_retry` or `on_failure` \
                 to see the errors, and `split_if` or `retry_if` for those that a retry cannot mend"
            ),
            Self::Recovered => f.write_str("the queue whose exports were failing has recovered"),
            Self::Dropped(items) => write!(
                f,
                "gave up and dropped {items} of its items. Set `on_failure` to receive them, and the reason"
            ),
        }
    }
}

pub(super) fn is_enabled() -> bool {
    #[cfg(feature = "log")]
    return log::max_level() >= log::Level::Warn;
    #[cfg(not(feature = "log"))]
    false
}

pub(super) struct Logger {
    /// The worker's. Each call that is running has a reference to it.
    name: Arc<String>,
}

impl Logger {
    pub(super) fn new(name: String) -> Self {
        Self {
            name: Arc::new(name),
        }
    }

    /// The logger gets a thread of its own, if there are threads. It may be holding its lock while it waits
    /// for room in this worker's queue.
    pub(super) fn warn(&self, warning: Warning) {
        if Arc::strong_count(&self.name) > MOST_CALLS {
            return;
        }
        let (name, (running, ended)) = (Arc::clone(&self.name), channel::<()>());
        let call = move || {
            write(&name, warning);
            drop((name, running));
        };
        match std::thread::Builder::new()
            .name(String::clone(&self.name))
            .spawn(call)
        {
            Ok(_) => _ = ended.recv_timeout(LONGEST_WAIT),
            Err(_) => write(&self.name, warning),
        }
    }
}

#[cfg_attr(not(feature = "log"), allow(unused_variables))]
fn write(name: &str, warning: Warning) {
    #[cfg(feature = "log")]
    log::warn!(target: "permitq", "{name}: {warning}");
}
