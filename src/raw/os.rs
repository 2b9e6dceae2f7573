//! The one thing that the library asks of the system and `std` does not offer: to hear of a fork.

/// Has the C library report each fork, so that [`Origin`](crate::sync::fork::Origin) needs no system
/// call, and a worker's queue is closed in the child.
pub(super) extern "C" fn watch_forks() {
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
            #[cfg(feature = "worker")]
            // SAFETY: this is the child's fork handler.
            unsafe {
                super::close_on_fork::close_all()
            };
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

/// Runs [`watch_forks`] as the program is loaded. The first queue would be too late if it is made inside
/// someone else's fork handler, since some C libraries, glibc 2.31 among them, hold their lock across those.
/// Making a queue still calls it, for a system or a linker that leaves this out.
#[cfg(any(
    target_os = "linux",
    target_os = "android",
    target_os = "freebsd",
    target_vendor = "apple"
))]
#[used]
// SAFETY: the loader calls each function in these sections once, as a C function whose arguments may be
// ignored. This one needs nothing of the Rust runtime.
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
#[cfg_attr(
    target_vendor = "apple",
    unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs")
)]
static WATCH_FORKS_FROM_THE_START: extern "C" fn() = watch_forks;
