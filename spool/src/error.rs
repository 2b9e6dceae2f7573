//! Why a spool cannot be opened, or written.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A failure of a spool's files. Its message names the path and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the spool at {}: {cause}", path.display())]
pub struct Error {
    path: PathBuf,
    cause: Arc<Cause>,
}

impl Error {
    /// [`ResourceBusy`](io::ErrorKind::ResourceBusy) if another spool has the folder,
    /// [`InvalidData`](io::ErrorKind::InvalidData) if the store is damaged,
    /// [`Unsupported`](io::ErrorKind::Unsupported) if a later version wrote it, and otherwise what the system said.
    pub fn kind(&self) -> io::ErrorKind {
        match &*self.cause {
            Cause::Io(error) => error.kind(),
            Cause::InUse => io::ErrorKind::ResourceBusy,
            Cause::ZeroLimit => io::ErrorKind::InvalidInput,
            Cause::LaterFormat(_) => io::ErrorKind::Unsupported,
            Cause::Damaged(_) => io::ErrorKind::InvalidData,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("another spool has it open")]
    InUse,
    #[error("its limit must be at least 1 byte, not zero")]
    ZeroLimit,
    #[error("a later version wrote it, in format {0}")]
    LaterFormat(u64),
    #[error("it is damaged: {0}")]
    Damaged(Box<redb::Error>),
}

impl Cause {
    pub(crate) fn at(self, path: &Path) -> Error {
        Error {
            path: path.to_owned(),
            cause: Arc::new(self),
        }
    }
}

impl From<redb::Error> for Cause {
    fn from(error: redb::Error) -> Self {
        use io::ErrorKind::{InvalidData, UnexpectedEof};
        match error {
            redb::Error::Io(error) if !matches!(error.kind(), InvalidData | UnexpectedEof) => {
                Self::Io(error)
            }
            redb::Error::PreviousIo => Self::Io(io::Error::other("another write has just failed")),
            redb::Error::DatabaseAlreadyOpen => Self::InUse,
            error => Self::Damaged(Box::new(error)),
        }
    }
}
