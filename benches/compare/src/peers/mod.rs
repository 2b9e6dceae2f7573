//! Each peer, through the best call that it has for each job.

pub mod channels;
pub mod pipelines;
pub mod queues;
pub mod swap;

/// A peer, from its label, its two ends, three basic calls and any better ones.
macro_rules! peer {
    ($name:ident, $label:literal, $tx:ty, $rx:ty, $open:expr, $push:expr, $take:expr $(, $better:item)*) => {
        pub struct $name;

        impl $name {
            pub const LABEL: &str = $label;
        }

        impl<T: $crate::item::Item> $crate::contender::Contender<T> for $name {
            type Tx = $tx;
            type Rx = $rx;

            fn open(shape: $crate::job::Shape) -> ($tx, $rx) {
                $open(shape.capacity)
            }

            #[inline(always)]
            fn push(tx: &$tx, item: T) -> bool {
                $push(tx, item)
            }

            #[inline(always)]
            fn take(rx: &mut $rx) -> Option<T> {
                $take(rx)
            }

            $(#[inline(always)] $better)*
        }
    };
}
use peer;
