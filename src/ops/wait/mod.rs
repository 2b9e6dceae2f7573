//! The calls that wait, for threads and tasks alike.
//!
//! Each wait is one `poll` function that tries, and sleeps if that fails. A future calls it with its
//! task's waker. A blocking call first tries it a few times with no waker, and then with one that
//! unparks the thread. `wake` decides who is woken.

mod closed;
mod coop;
#[cfg(feature = "worker")]
mod futile;
mod put;
mod reserve;
mod room;
mod take;
mod watch;
mod watcher;

pub use closed::ClosedFuture;
#[cfg(feature = "worker")]
pub(crate) use futile::{as_worker, current_worker};
pub use put::{PushFuture, PutFuture};
pub(crate) use put::{push_timeout, put_timeout};
pub use reserve::{ReserveFuture, ReserveManyFuture, ReserveOwnedFuture};
pub use take::{IntoIter, Iter, TakeFuture};
pub(crate) use take::{Poller, take_timeout};
pub use watch::WaitFuture;
pub use watcher::Wake;
pub(crate) use watcher::Watcher;

#[cfg(feature = "worker")]
use futile::is_futile;

/// Only a worker can wait for itself.
#[cfg(not(feature = "worker"))]
fn is_futile<T>(_: &crate::raw::Shared<T>) -> bool {
    false
}

/// Gives each future a `Debug` form that asks nothing of its parameters.
macro_rules! opaque_debug {
    ($($name:ident<$($lifetime:lifetime,)? $($parameter:ident),+>),+) => {$(
        impl<$($parameter),+> core::fmt::Debug for $name<$($lifetime,)? $($parameter),+> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )+};
}

use opaque_debug;
