//! How the public traits reach a queue's insides, without letting anyone else implement or call them.

use super::handle::Handle;
use crate::raw::{Consumer, Shared};
use crate::sync::Arc;

/// A bound on a public trait exposes its supertraits' methods, so each also takes this, which only
/// this crate can make.
#[derive(Debug)]
pub struct Private;

pub trait Admits<T> {
    fn permitq_shared(&self, _: Private) -> &Arc<Shared<T>>;
}

pub trait Consumes<T>: Admits<T> {
    fn permitq_handle(&mut self, _: Private) -> &mut Handle<T>;

    fn permitq_into_handle(self, _: Private) -> Handle<T>
    where
        Self: Sized;

    #[inline(always)]
    fn permitq_consumer(&mut self, _: Private) -> &mut Consumer<T> {
        &mut self.permitq_handle(Private).consumer
    }

    fn permitq_into_consumer(self, _: Private) -> Consumer<T>
    where
        Self: Sized,
    {
        self.permitq_into_handle(Private).consumer
    }
}
