//! A thread that is known to be asleep in a blocking call.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fs, panic};

pub struct Sleeper<R> {
    thread: JoinHandle<R>,
    /// The thread's directory in `/proc`, where there is one.
    proc: Option<PathBuf>,
}

impl<R: Send + 'static> Sleeper<R> {
    /// Returns once `call` is past its spinning, so that only a wake-up can end it. Without `/proc`,
    /// that is only likely.
    pub fn spawn(call: impl FnOnce() -> R + Send + 'static) -> Self {
        let (started, start) = mpsc::channel();
        let thread = thread::spawn(move || {
            let proc = fs::canonicalize("/proc/thread-self").ok();
            started.send(proc).unwrap();
            call()
        });
        let proc = start.recv().unwrap();
        let sleeper = Self { thread, proc };
        sleeper.settle();
        sleeper
    }

    fn settle(&self) {
        if self.proc.is_none() {
            thread::sleep(Duration::from_millis(20));
        }
        while self
            .status("State:")
            .is_some_and(|state| !state.starts_with('S'))
        {
            thread::sleep(Duration::from_micros(200));
        }
        assert!(!self.thread.is_finished(), "the call did not wait");
    }

    /// Unparks the thread, as unrelated code may, and sees it go back to sleep.
    pub fn disturb(&self) {
        self.thread.thread().unpark();
        self.settle();
    }

    fn status(&self, field: &str) -> Option<String> {
        status(self.proc.as_ref()?, field)
    }

    /// See [`assert_undisturbed`].
    #[cfg(target_os = "linux")]
    #[track_caller]
    pub fn assert_undisturbed(&self, meanwhile: impl Fn()) {
        assert_undisturbed(self.proc.as_ref().unwrap(), meanwhile);
    }

    pub fn join(self) -> R {
        let result = self.thread.join();
        result.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}

/// A field of the status of the thread whose directory is `proc`.
fn status(proc: &Path, field: &str) -> Option<String> {
    let status = fs::read_to_string(proc.join("status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(field))?;
    Some(value.trim().to_owned())
}

/// Asserts that a thread sleeps through `meanwhile` and a pause, without being scheduled once.
///
/// It gets ten chances, since it may at first have been asleep on something else, such as the
/// allocator's lock. One that polled or spun would fail them all.
#[cfg(target_os = "linux")]
#[track_caller]
pub fn assert_undisturbed(proc: &Path, meanwhile: impl Fn()) {
    let fields = [
        "State:",
        "voluntary_ctxt_switches:",
        "nonvoluntary_ctxt_switches:",
    ];
    let read = || fields.map(|field| status(proc, field).unwrap());
    let undisturbed = (0..10).any(|_| {
        // On a busy machine, a thread can be slow to reach its sleep.
        for _ in 0..500 {
            if read()[0].starts_with('S') {
                break;
            }
            thread::sleep(Duration::from_millis(1));
        }
        let before = read();
        meanwhile();
        thread::sleep(Duration::from_millis(40));
        before[0].starts_with('S') && read() == before
    });
    assert!(undisturbed, "the sleeper keeps running");
}
