//! One sidecar to a name. The kernel releases the lock however its holder ends.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::{StartError, report};
use crate::{Name, name, segment};

#[derive(Debug)]
pub(super) struct NameLock {
    name: Name,
    file: Mutex<File>,
}

impl NameLock {
    pub(super) fn acquire(name: &Name) -> Result<Self, StartError> {
        let lock = Self {
            name: name.clone(),
            file: Mutex::new(take(name)?),
        };
        if segment::is_held(name) {
            return Err(StartError::AlreadyRunning(name.clone()));
        }
        Ok(lock)
    }

    /// Takes the lock again if its file has been removed, and then returns the path.
    pub(super) fn restore(&self) -> Result<Option<PathBuf>, StartError> {
        if self.is_in_place() {
            return Ok(None);
        }
        *report::lock(&self.file) = take(&self.name)?;
        Ok(Some(self.name.lock_file()))
    }

    fn is_in_place(&self) -> bool {
        let file = report::lock(&self.file).metadata();
        name::is_at(&self.name.lock_file(), file.as_ref().ok())
    }
}

fn take(name: &Name) -> Result<File, StartError> {
    let path = name.lock_file();
    let file = lock(&path).map_err(|error| StartError::File { path, error })?;
    file.ok_or_else(|| StartError::AlreadyRunning(name.clone()))
}

/// `None` if someone else holds it.
fn lock(path: &Path) -> io::Result<Option<File>> {
    name::create_directory()?;
    loop {
        let file = File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(path)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        // The last holder may have removed the file between our opening and locking it.
        if file.metadata()?.nlink() > 0 {
            return Ok(Some(file));
        }
    }
}

impl Drop for NameLock {
    fn drop(&mut self) {
        if self.is_in_place() {
            let _ = fs::remove_file(self.name.lock_file());
        }
    }
}
