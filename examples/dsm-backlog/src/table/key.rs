//! A key as the table sees it: bytes, read a word at a time, and their hash.

const ODD_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Folds one word into a hash. It is a bijection in each argument, so changing any one word of the
/// input always changes the result. Stored hashes are part of the layout: this may not vary.
#[inline]
pub(crate) fn mix(hash: u64, word: u64) -> u64 {
    (hash ^ word).wrapping_mul(ODD_MULTIPLIER).rotate_left(32)
}

/// Bytes as little-endian words, the last padded with zeros.
#[inline]
pub(crate) fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let (whole, rest) = bytes.as_chunks();
    let pad = || (rest.iter().rev()).fold(0, |word, &byte| word << 8 | u64::from(byte));
    let last = (!rest.is_empty()).then(pad);
    whole.iter().copied().map(u64::from_le_bytes).chain(last)
}

#[inline]
pub(crate) fn hash(bytes: &[u8]) -> u64 {
    // The length goes last, which also spreads the final word over all the bits.
    mix(words(bytes).fold(0, mix), bytes.len() as u64)
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Key<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) hash: u64,
}

impl<'a> Key<'a> {
    /// `bytes` must be 1 to 65,535 long.
    #[inline]
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        assert!((1..=0xffff).contains(&bytes.len()), "key length");
        let hash = hash(bytes);
        Self { bytes, hash }
    }

    #[inline]
    pub(super) fn words(&self) -> impl Iterator<Item = u64> {
        words(self.bytes)
    }
}
