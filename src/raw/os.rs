//! The two things that the library asks of the system and `std` does not offer.

use std::time::Duration;

/// Has the C library report each fork, so that [`Origin`](crate::sync::fork::Origin) needs no system
/// call.
pub(super) fn watch_forks() {
    #[cfg(all(unix, not(target_os = "emscripten"), not(miri)))]
    {
        use crate::sync::fork::{
            after_fork_in_child, after_fork_in_parent, before_fork, is_watched, remember_process,
        };

        unsafe extern "C" {
            fn pthread_atfork(
                before: extern "C" fn(),
                in_parent: extern "C" fn(),
                in_child: extern "C" fn(),
            ) -> core::ffi::c_int;
        }

        extern "C" fn in_child() {
            after_fork_in_child();
            // SAFETY: this is the child's fork handler.
            unsafe { super::close_on_fork::close_all() };
        }

        // Not a `Once`, which a fork could leave locked. Registering twice is harmless.
        if is_watched() {
            return;
        }
        // SAFETY: this is the POSIX signature. The handlers use only atomics and `getpid`, which a
        // forked child may, and they cannot panic.
        if unsafe { pthread_atfork(before_fork, after_fork_in_parent, in_child) } == 0 {
            remember_process();
        }
    }
}

/// Acts as a full fence on every thread of the process at once, at some point during the call. The
/// other threads then need only a compiler fence, which costs nothing.
#[cfg_attr(permitq_loom, allow(dead_code))]
pub(super) fn fence_all_threads() {
    if !membarrier() {
        // A processor holds a store back for microseconds at most, and not at all once its thread is
        // descheduled. So waiting far longer has the same effect.
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Returns whether the system did it.
fn membarrier() -> bool {
    #[cfg(all(
        target_os = "linux",
        target_pointer_width = "64",
        any(target_arch = "x86_64", target_arch = "aarch64"),
        not(miri)
    ))]
    {
        use core::ffi::c_long;

        const SYS_MEMBARRIER: c_long = if cfg!(target_arch = "x86_64") {
            324
        } else {
            283
        };
        const PRIVATE_EXPEDITED: c_long = 1 << 3;
        const REGISTER_PRIVATE_EXPEDITED: c_long = 1 << 4;

        unsafe extern "C" {
            fn syscall(number: c_long, ...) -> c_long;
        }

        // SAFETY: this is the C library's signature, and `membarrier` takes no pointer.
        let run = |command: c_long| unsafe { syscall(SYS_MEMBARRIER, command, 0 as c_long, 0 as c_long) } == 0;
        // The first is refused until the process has registered for it.
        if run(PRIVATE_EXPEDITED) || run(REGISTER_PRIVATE_EXPEDITED) && run(PRIVATE_EXPEDITED) {
            return true;
        }
    }
    false
}
