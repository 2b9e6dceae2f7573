//! Which traits the public types have. These are checked as the suite compiles; variance and the
//! other programs that must not compile are in `src/compile_fail.rs`.

use std::cell::Cell;
use std::error::Error;
use std::fmt::Debug;
use std::hash::Hash;
use std::iter::FusedIterator;
use std::marker::PhantomPinned;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::rc::Rc;
use std::sync::MutexGuard;

use permitq::{
    Admission, BatchAdmission, CapacityError, LinkedQueue, MaxRetries, MpmcQueue, MpscQueue,
    Options, Outcome, OwnedReservation, Producer, Refused, Rejected, Reservation, Reservations,
    RetryQueue, RetryStrategy, Sender, WorkQueue,
};
use static_assertions::{assert_impl_all, assert_not_impl_any, assert_obj_safe};

/// `Send`, and none of `Sync`, `Clone`, `Debug`, `Unpin` or unwind-safe.
type OnlySend = (Cell<u8>, Box<dyn FnOnce() + Send>, PhantomPinned);
type OnlySync = MutexGuard<'static, u8>;

macro_rules! holds_items {
    ($($handle:ident $(<$lifetime:lifetime>)?),*) => {$(
        assert_impl_all!($handle<$($lifetime,)? OnlySend>: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Debug);
        assert_not_impl_any!($handle<$($lifetime,)? OnlySync>: Send, Sync);
        assert_not_impl_any!($handle<$($lifetime,)? Rc<u8>>: Send, Sync);
    )*};
}

holds_items!(MpscQueue, MpmcQueue, LinkedQueue, Producer, Sender);
holds_items!(
    OwnedReservation,
    Reservation<'static>,
    Reservations<'static>
);

assert_impl_all!(MpscQueue<OnlySend>: WorkQueue<OnlySend>);
assert_impl_all!(MpmcQueue<OnlySend>: WorkQueue<OnlySend>, Clone);
assert_impl_all!(LinkedQueue<OnlySend>: WorkQueue<OnlySend>, Clone);
assert_impl_all!(Producer<OnlySend>: Clone);
assert_impl_all!(Sender<OnlySend>: Clone);
assert_not_impl_any!(Producer<u8>: WorkQueue<u8>);
assert_not_impl_any!(Sender<u8>: WorkQueue<u8>);

// A copy would be a second consumer, or a second item in one place.
assert_not_impl_any!(MpscQueue<u8>: Clone);
assert_not_impl_any!(Reservation<'static, u8>: Clone);
assert_not_impl_any!(Reservations<'static, u8>: Clone);
assert_not_impl_any!(OwnedReservation<u8>: Clone);
assert_not_impl_any!(RetryQueue<'static, u8>: Clone, Default);

assert_impl_all!(Reservations<'static, OnlySend>: ExactSizeIterator, FusedIterator);
assert_not_impl_any!(RetryQueue<'static, Rc<u8>>: Send, Sync);
assert_obj_safe!(RetryStrategy<u8, ()>);
assert_impl_all!(MaxRetries: RetryStrategy<OnlySend, OnlySend>, Copy, Eq, Debug);

assert_impl_all!(Refused: Error, Copy, Eq, Hash, Send, Sync);
assert_impl_all!(CapacityError: Error, Copy, Eq, Send, Sync);
assert_impl_all!(Rejected<OnlySend>: Error, Send);
assert_impl_all!(Rejected<u8>: Clone, Eq, Sync);
assert_impl_all!(Admission: Copy, Eq, Hash, Debug);
assert_impl_all!(Outcome<u8, u8>: Clone, Eq, Debug);
assert_impl_all!(BatchAdmission<OnlySend>: Debug, Send);
assert_impl_all!(Options<Rc<OnlySend>>: Clone, Debug, Default, Send, Sync, UnwindSafe, RefUnwindSafe);
