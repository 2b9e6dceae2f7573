//! The slot protocol: a lock-free table from (bucket, key) to a maximum or a histogram.
//!
//! A table is used once. The drain seals it and the sidecar starts another in fresh memory, so no
//! slot is ever reused and a paused writer has no other key to land under. When it wakes it finds
//! its cell sealed, and records again in the new table.
//!
//! The table is a slice of atomics and trusts none of them. It depends on nothing but
//! `crate::sync`, so that the tests can compile it over loom's atomics.

pub(crate) mod cell;
pub(crate) mod follow;
pub(crate) mod key;
pub(crate) mod page;

use self::cell::Content;
use self::key::Key;
use self::page::Page;
use crate::sync::AtomicU64;

// A histogram cell's payload: slot (12 bits) | bin (15) | count (20).
const COUNT_BITS: u32 = 20;
const BIN_BITS: u32 = 15;
const MAX_COUNT: u64 = (1 << COUNT_BITS) - 1;
const MAX_BIN: u64 = (1 << BIN_BITS) - 1;
pub(crate) const MAX_HISTOGRAM_SLOTS: usize = 1 << 12;
/// Bounds the cost of finding out that a crowded histogram has no cell left.
const MAX_BIN_PROBES: usize = 64;

/// Why a value was not stored. Either way it left no trace that a drain reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Miss {
    /// No page, slot, pool space or cell can take it.
    Full,
    /// The drain has been here.
    Sealed,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Values {
    /// One cell for each slot.
    Maximum,
    /// This many cells, shared by all of a page's slots: one for each bin in use.
    Histogram(usize),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    /// How many buckets fit at once. The other fields are for each page.
    pub(crate) pages: usize,
    pub(crate) slots: usize,
    pub(crate) pool_words: usize,
    pub(crate) values: Values,
}

impl Shape {
    #[inline]
    fn cells(&self) -> usize {
        match self.values {
            Values::Maximum => self.slots,
            Values::Histogram(cells) => cells,
        }
    }

    #[inline]
    fn page_words(&self) -> usize {
        page::HEADER_WORDS + self.slots + self.cells() + self.pool_words
    }

    #[inline]
    pub(crate) fn words(&self) -> usize {
        self.pages * self.page_words()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Value {
    Maximum(u64),
    Bin { bin: u16, count: u64 },
}

/// One key's values in one bucket.
#[derive(Debug)]
pub(crate) struct Row {
    pub(crate) start: u64,
    pub(crate) key: Vec<u8>,
    pub(crate) values: Vec<Value>,
}

#[derive(Debug, Default)]
pub(crate) struct Drained {
    pub(crate) rows: Vec<Row>,
    /// Cells whose value, key or bucket was damaged.
    pub(crate) unresolved: u64,
}

pub(crate) struct Table<'a> {
    words: &'a [AtomicU64],
    shape: &'a Shape,
}

impl<'a> Table<'a> {
    /// An empty table is all zeros.
    #[inline]
    pub(crate) fn new(words: &'a [AtomicU64], shape: &'a Shape) -> Self {
        Self { words, shape }
    }

    #[inline]
    fn pages(&self) -> impl Iterator<Item = Page<'a>> {
        let len = self.shape.page_words();
        (0..self.shape.pages).map(move |n| Page::new(&self.words[n * len..][..len], self.shape))
    }

    /// The buckets that have a page.
    pub(crate) fn starts(&self) -> impl Iterator<Item = u64> {
        self.pages().filter_map(|page| page.start())
    }

    /// Finds or adds `key` in the bucket that begins at `start`.
    #[inline]
    pub(crate) fn entry(&self, start: u64, key: &Key<'_>) -> Result<Entry<'a>, Miss> {
        let page = self.pages().find(|page| page.claim(start));
        let page = page.ok_or(Miss::Full)?;
        let salt = key.hash ^ start;
        Ok(Entry {
            slot: page.intern(key, salt)?,
            cells: page.cells,
            salt,
        })
    }

    /// Seals every cell and returns all that was stored. It waits for nobody.
    pub(crate) fn drain(&self) -> Drained {
        let mut drained = Drained::default();
        for page in self.pages() {
            // Cells first: sealing one is what makes its key and bucket visible.
            let mut filled: Vec<(usize, Content)> = (page.cells.iter().enumerate())
                .filter_map(|(index, cell)| Some((index, cell::seal(cell)?)))
                .map(|(index, content)| (self.slot_of(index, content), content))
                .collect();
            filled.sort_unstable_by_key(|&(slot, _)| slot);
            for cells in filled.chunk_by(|a, b| a.0 == b.0) {
                let row = self.row(&page, cells).filter(|row| !row.values.is_empty());
                let intact = row.as_ref().map_or(0, |row| row.values.len());
                drained.unresolved += (cells.len() - intact) as u64;
                drained.rows.extend(row);
            }
        }
        drained
    }

    fn slot_of(&self, cell_index: usize, content: Content) -> usize {
        match self.shape.values {
            Values::Maximum => cell_index,
            Values::Histogram(_) => (content.unchecked() >> (BIN_BITS + COUNT_BITS)) as usize,
        }
    }

    /// `cells` all name one slot.
    fn row(&self, page: &Page<'_>, cells: &[(usize, Content)]) -> Option<Row> {
        let start = page.start()?;
        let (key, salt) = page.resolve(cells[0].0, start)?;
        let payloads = cells.iter().filter_map(|(_, cell)| cell.checked(salt));
        let values = payloads.map(|payload| match self.shape.values {
            Values::Maximum => Value::Maximum(payload - 1),
            Values::Histogram(_) => Value::Bin {
                bin: (payload >> COUNT_BITS & MAX_BIN) as u16,
                count: payload & MAX_COUNT,
            },
        });
        let values = values.collect();
        Some(Row { start, key, values })
    }
}

/// A key that has its slot.
pub(crate) struct Entry<'a> {
    slot: usize,
    cells: &'a [AtomicU64],
    salt: u64,
}

impl Entry<'_> {
    /// Raises the key's maximum, in a table of [`Values::Maximum`].
    #[inline]
    pub(crate) fn raise(&self, value: u64) -> Result<(), Miss> {
        // Stored plus one, because zero is both a real offset and an empty cell.
        let payload = value.saturating_add(1);
        cell::update(&self.cells[self.slot], self.salt, |held| {
            Ok((payload > held).then_some(payload))
        })
    }

    /// Adds one to a bin below 2^15, in a table of [`Values::Histogram`].
    pub(crate) fn count(&self, bin: u16) -> Result<(), Miss> {
        let name = (self.slot as u64) << BIN_BITS | u64::from(bin);
        let add_one = |held: u64| match held {
            0 => Ok(Some(name << COUNT_BITS | 1)),
            _ if held >> COUNT_BITS == name && held & MAX_COUNT < MAX_COUNT => Ok(Some(held + 1)),
            // Another bin's cell, or a count at its limit: try the next.
            _ => Err(Miss::Full),
        };
        page::probe(key::mix(self.salt, name), self.cells.len())
            .take(MAX_BIN_PROBES)
            .map(|index| cell::update(&self.cells[index], self.salt, add_one))
            .find(|outcome| *outcome != Err(Miss::Full))
            .unwrap_or(Err(Miss::Full))
    }
}
