//! Sizes on both sides of the numbers at which the library changes its ways: `tuning`, in
//! `src/sync/real.rs`.

pub const CAPACITIES: [usize; 10] = [1, 2, 15, 16, 17, 254, 255, 256, 257, 1024];

/// Lengths for a run of single takes from a full queue. The first take of a run defers nothing.
pub fn runs(capacity: usize) -> impl Iterator<Item = usize> {
    let shorter = [1, 2, 16, 17, 255, 256, 257, 600].into_iter();
    shorter.filter(move |&run| run < capacity).chain([capacity])
}
