//! The name that workers and their sidecar share, and the places it stands for.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, io};

use crate::service::Service;
use crate::table::key::hash;

/// Keeps the socket's path within `sockaddr_un`.
const MAX_LEN: usize = 64;
/// Starts a service's suffix. No sidecar's name has it.
const SUFFIX_MARK: char = '+';

/// A sidecar's name: 1 to 64 ASCII letters, digits, `.`, `_` or `-`. Each user has their own names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name(String);

/// The text is not a [`Name`].
#[derive(Debug, thiserror::Error)]
#[error("a name is 1 to {MAX_LEN} ASCII letters, digits, '.', '_' or '-'")]
#[non_exhaustive]
pub struct NameError;

impl FromStr for Name {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        let valid = (1..=MAX_LEN).contains(&text.len()) && text.bytes().all(allowed);
        valid.then(|| Self(text.to_owned())).ok_or(NameError)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Name {
    /// The segment's name for `shm_open`.
    pub fn segment(&self) -> String {
        format!("/dsm-{}-{self}", user_id())
    }

    /// The fallback socket's path.
    pub fn socket(&self) -> PathBuf {
        directory().join(format!("{self}.sock"))
    }

    /// The name of a service's segment: this one, and a suffix unless the service is unnamed.
    pub(crate) fn for_service(&self, service: &Service) -> Self {
        let mut name = self.0.split(SUFFIX_MARK).take(1).collect();
        if !service.is_unnamed() {
            let hash = hash(&Vec::from_iter(service.label()));
            name = format!("{name}{SUFFIX_MARK}{hash:016x}");
        }
        Self(name)
    }

    pub(crate) fn has_suffix(&self) -> bool {
        self.0.contains(SUFFIX_MARK)
    }

    /// This name with a suffix, if `file` in `/dev/shm` is the segment of one of its services.
    pub(crate) fn of_service_file(&self, file: &str) -> Option<Self> {
        let suffix = file.strip_prefix(&self.segment()[1..])?;
        (suffix.starts_with(SUFFIX_MARK)).then(|| Self(format!("{self}{suffix}")))
    }

    pub(crate) fn lock_file(&self) -> PathBuf {
        directory().join(format!("{self}.lock"))
    }
}

fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Not `$TMPDIR`: processes with different environments have to agree on it.
fn directory() -> PathBuf {
    format!("/tmp/dsm-backlog-{}", user_id()).into()
}

/// Whether a file is this user's and closed to all others.
pub(crate) fn is_private(metadata: &fs::Metadata) -> bool {
    metadata.uid() == user_id() && metadata.mode() & 0o077 == 0
}

/// Whether `path` still leads to this file.
pub(crate) fn is_at(path: &Path, file: Option<&fs::Metadata>) -> bool {
    let found = fs::symlink_metadata(path).ok().zip(file);
    found.is_some_and(|(found, file)| (found.dev(), found.ino()) == (file.dev(), file.ino()))
}

/// Fails unless the sockets' directory is private: anyone can create a name under `/tmp`.
pub(crate) fn check_directory() -> io::Result<()> {
    let path = directory();
    let metadata = fs::symlink_metadata(&path)?;
    if metadata.is_dir() && is_private(&metadata) {
        return Ok(());
    }
    let cause = format!("{} is not a directory private to this user", path.display());
    Err(io::Error::new(io::ErrorKind::PermissionDenied, cause))
}

pub(crate) fn create_directory() -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(directory()) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => check_directory(),
    }
}
