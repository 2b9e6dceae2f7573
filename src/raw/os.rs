//! The one thing that the library asks of the system and `std` does not offer: to hear of a fork.

/// Has the C library report each fork, so that [`Origin`](crate::sync::fork::Origin) needs no system
/// call, and a worker's queue is closed in the child.
///
/// The C library calls the handlers for as long as the process lives, so this waits for the first need: a worker, a
/// sleeper or a [`PerProcess`](crate::PerProcess). Until then, a plug-in that links this crate may be unloaded.
#[inline(always)]
pub(super) fn watch_forks() {
    if cfg!(unix) && !crate::sync::fork::is_watched() {
        register();
    }
}

/// Not behind a `Once`, which a fork could leave locked. Registering twice is harmless.
#[cold]
fn register() {
    #[cfg(all(unix, not(target_os = "emscripten"), not(miri)))]
    {
        use crate::sync::fork::{
            after_fork_in_child, after_fork_in_parent, before_fork, remember_process,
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
            #[cfg(feature = "worker")]
            // SAFETY: this is the child's fork handler.
            unsafe {
                super::close_on_fork::close_all()
            };
        }

        // SAFETY: this is the POSIX signature. The handlers use only atomics and `getpid`, which a
        // forked child may, and they cannot panic.
        if unsafe { pthread_atfork(before_fork, after_fork_in_parent, in_child) } == 0 {
            remember_process();
        }
    }
}
