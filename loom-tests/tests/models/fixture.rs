//! A queue that a model lends to its roles, and audits afterwards.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;

use permitq_loom::{Options, Producer, Refused};

use crate::item::{Item, all_dropped, item};
use crate::queue::{Backing, Queue};

pub fn push(producer: &Producer<Item>, number: u8) -> Result<(), Refused> {
    let pushed = producer.try_push(item(number));
    pushed.map_err(|rejected| rejected.reason())
}

/// Also checks that the closure runs exactly when the put is granted.
pub fn put(producer: &Producer<Item>, number: u8) -> Result<(), Refused> {
    let mut built = false;
    let result = producer.try_put(|| {
        built = true;
        item(number)
    });
    assert_eq!(built, result.is_ok());
    result
}

pub struct Fixture {
    queue: Rc<RefCell<Queue>>,
    pub producer: Producer<Item>,
}

impl Fixture {
    pub fn new(backing: Backing, capacity: usize, stored: &[u8]) -> Self {
        Self::with_options(backing, capacity, Options::new(), stored)
    }

    pub fn with_budget(backing: Backing, capacity: usize, bytes: usize, stored: &[u8]) -> Self {
        let options = Options::new().byte_budget(bytes, Item::size);
        Self::with_options(backing, capacity, options, stored)
    }

    fn with_options(
        backing: Backing,
        capacity: usize,
        options: Options<Item>,
        stored: &[u8],
    ) -> Self {
        let queue = Queue::new(backing, capacity, options);
        let producer = queue.producer();
        for &number in stored {
            push(&producer, number).unwrap();
        }
        let queue = Rc::new(RefCell::new(queue));
        Self { queue, producer }
    }

    pub fn handle(&self) -> RefMut<'_, Queue> {
        self.queue.borrow_mut()
    }

    /// Takes the oldest item, which must be `number`.
    #[track_caller]
    pub fn assert_take(&self, number: u8) {
        assert_eq!(self.handle().try_take(), Some(number));
    }

    /// The queue's own handle, for a task that keeps it.
    pub fn lend(&self) -> Rc<RefCell<Queue>> {
        Rc::clone(&self.queue)
    }

    /// A role with the queue's own handle.
    pub fn consuming<R, F: FnOnce(&mut Queue) -> R>(
        &self,
        role: F,
    ) -> impl FnOnce() -> R + use<R, F> {
        let queue = self.lend();
        move || role(&mut queue.borrow_mut())
    }

    /// A role with a handle of its own.
    pub fn also_consuming<R, F: FnOnce(&mut Queue) -> R>(
        &self,
        role: F,
    ) -> impl FnOnce() -> R + use<R, F> {
        let mut queue = self.handle().another_handle();
        move || role(&mut queue)
    }

    /// A role with a producer.
    pub fn producing<R, F: FnOnce(&Producer<Item>) -> R>(
        &self,
        role: F,
    ) -> impl FnOnce() -> R + use<R, F> {
        let producer = self.producer.clone();
        move || role(&producer)
    }

    /// Takes what is left, and checks that every place, byte and item is accounted for.
    pub fn rest(self) -> Vec<u8> {
        let rest = self.handle().drain();
        assert_eq!(self.producer.in_use(), 0, "a place leaked");
        assert_eq!(self.producer.bytes_in_use(), 0, "bytes leaked");
        assert!(all_dropped(), "an item leaked");
        rest
    }

    #[track_caller]
    pub fn assert_rest(self, expected: &[u8]) {
        assert_eq!(self.rest(), expected);
    }
}
