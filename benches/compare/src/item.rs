//! The items that are queued. Each carries a number, so that a job can check what arrived.

use std::hint::black_box;

/// `Clone` and `Default` are for thingbuf, and `Unpin` is for crossfire.
pub trait Item: Clone + Default + Send + Sync + Unpin + 'static {
    fn build(number: u64) -> Self;
    fn number(&self) -> u64;
}

impl Item for u64 {
    #[inline(always)]
    fn build(number: u64) -> Self {
        number
    }

    #[inline(always)]
    fn number(&self) -> u64 {
        *self
    }
}

/// 256 bytes.
#[derive(Clone, Default)]
pub struct Record([u64; 32]);

impl Item for Record {
    #[inline(always)]
    fn build(number: u64) -> Self {
        Self([number; 32])
    }

    /// The whole record counts as read, so that no queue is spared moving the rest of it.
    #[inline(always)]
    fn number(&self) -> u64 {
        black_box(self).0[0]
    }
}

/// 256 bytes, of which the consumer reads one field. A queue may spare itself moving the rest out.
#[derive(Clone, Default)]
pub struct SkimmedRecord([u64; 32]);

impl Item for SkimmedRecord {
    #[inline(always)]
    fn build(number: u64) -> Self {
        Self([number; 32])
    }

    #[inline(always)]
    fn number(&self) -> u64 {
        self.0[0]
    }
}

/// 32 bytes on the heap. The first five hold the number, seven bits each.
impl Item for String {
    #[inline]
    fn build(number: u64) -> Self {
        let mut bytes = [b'.'; 32];
        for (index, byte) in bytes[..5].iter_mut().enumerate() {
            *byte = (number >> (7 * index)) as u8 & 0x7f;
        }
        // Without `black_box`, the allocation of an item that is refused could be optimised away.
        black_box(String::from_utf8(bytes.to_vec()).unwrap())
    }

    #[inline]
    fn number(&self) -> u64 {
        let digits = self.as_bytes()[..5].iter().rev();
        digits.fold(0, |number, &digit| number << 7 | u64::from(digit))
    }
}

/// What consumers have received.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub count: u64,
    sum: u64,
}

impl Tally {
    #[inline(always)]
    pub fn add(&mut self, item: &impl Item) {
        self.count += 1;
        self.sum += item.number();
    }

    /// Checks `tallies` against `producers` that each sent the numbers below `each`.
    pub fn check(tallies: &[Self], producers: u64, each: u64) {
        let received = Self {
            count: tallies.iter().map(|tally| tally.count).sum(),
            sum: tallies.iter().map(|tally| tally.sum).sum(),
        };
        let sent = Self {
            count: producers * each,
            sum: producers * (0..each).sum::<u64>(),
        };
        assert_eq!(received, sent, "what arrived is not what was sent");
    }
}
