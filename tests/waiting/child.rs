//! Runs a closure in a forked child.
#![allow(unsafe_code)]

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitStatus;
use std::sync::Mutex;

/// How the child ended: with success if `call` returned, and by `SIGALRM` if it hung.
///
/// The child has only this thread, so `call` must not need a lock that another could be holding.
pub fn in_child(call: impl FnOnce()) -> ExitStatus {
    // A child that inherits another thread's fork in progress asks the kernel for its process id.
    static FORKING: Mutex<()> = Mutex::new(());
    let forking = FORKING.lock().unwrap();
    // SAFETY: the child runs only `call`, and leaves by `_exit`.
    let child = unsafe { libc::fork() };
    drop(forking);
    assert!(child >= 0, "fork: {}", io::Error::last_os_error());
    if child == 0 {
        // SAFETY: `alarm` has no preconditions.
        unsafe { libc::alarm(30) };
        let failed = panic::catch_unwind(AssertUnwindSafe(call)).is_err();
        // SAFETY: `_exit` has no preconditions, and runs none of the parent's exit handlers.
        unsafe { libc::_exit(failed.into()) };
    }
    let mut status = 0;
    // SAFETY: `status` is valid for a write.
    let waited = unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!(waited, child, "waitpid: {}", io::Error::last_os_error());
    ExitStatus::from_raw(status)
}

/// How many pages `call` writes to, in a process with one thread. After a fork, the first write to each
/// page is a fault, and the kernel counts those.
#[allow(dead_code)]
pub fn pages_written(call: impl FnOnce()) -> libc::c_long {
    let faults = || {
        // SAFETY: `rusage` is plain numbers, and is valid for a write.
        unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            assert_eq!(libc::getrusage(libc::RUSAGE_SELF, &mut usage), 0);
            usage.ru_minflt
        }
    };
    assert!(in_child(|| {}).success());
    let before = faults();
    call();
    faults() - before
}
