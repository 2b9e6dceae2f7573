//! Whose data a record is: a service, its environment and its version.
//!
//! ```text
//! label: three times, length (u8) | text
//! ```

use std::sync::Arc;

const MAX_PART_BYTES: usize = u8::MAX as usize;
pub(crate) const MAX_LABEL_BYTES: usize = 3 * (1 + MAX_PART_BYTES);

/// A service, an environment or a version is longer than 255 bytes.
#[derive(Debug, thiserror::Error)]
#[error("a service, an environment and a version are each {MAX_PART_BYTES} bytes at most")]
#[non_exhaustive]
pub struct ServiceError;

/// An empty part stands for the sidecar's own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Service([Arc<str>; 3]);

impl Service {
    pub(crate) fn new(parts: [&str; 3]) -> Result<Self, ServiceError> {
        let fits = parts.iter().all(|part| part.len() <= MAX_PART_BYTES);
        fits.then(|| Self(parts.map(Arc::from))).ok_or(ServiceError)
    }

    /// Whether it leaves every part to the sidecar.
    pub(crate) fn is_unnamed(&self) -> bool {
        self.0.iter().all(|part| part.is_empty())
    }

    /// Fills the empty parts from `own`. The result may be too long for a label.
    pub(crate) fn or(&self, own: &[Arc<str>; 3]) -> Self {
        let mut filled = self.clone();
        for (part, own) in filled.0.iter_mut().zip(own) {
            if part.is_empty() {
                part.clone_from(own);
            }
        }
        filled
    }

    pub(crate) fn parts(&self) -> [&str; 3] {
        self.0.each_ref().map(|part| &**part)
    }

    pub(crate) fn label(&self) -> impl Iterator<Item = u8> {
        (self.0.iter()).flat_map(|part| [part.len() as u8].into_iter().chain(part.bytes()))
    }

    /// Takes a label from the front of `bytes`.
    pub(crate) fn take_label(bytes: &mut &[u8]) -> Option<Self> {
        let mut part = || {
            let len = *bytes.split_off_first()?;
            Some(str::from_utf8(bytes.split_off(..len.into())?).ok()?.into())
        };
        Some(Self([part()?, part()?, part()?]))
    }
}
