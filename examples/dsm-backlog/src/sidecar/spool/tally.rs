//! `NAME.taken`: socket messages (u64) | drains (u64), little-endian.
//!
//! It is overwritten in place, which a full disk usually still allows.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::private_file;
use crate::name;

#[derive(Debug)]
pub(super) struct Tally {
    path: PathBuf,
    file: File,
    written: bool,
    pub(super) counts: [u64; 2],
}

impl Tally {
    pub(super) fn read(path: &Path) -> Option<[u64; 2]> {
        match fs::read(path).ok()?.as_chunks() {
            (&[messages, drains], []) => Some([messages, drains].map(u64::from_le_bytes)),
            _ => None,
        }
    }

    pub(super) fn open(path: &Path, counts: [u64; 2]) -> io::Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            file: private_file(path, false)?,
            written: false,
            counts,
        })
    }

    pub(super) fn write(&mut self) -> io::Result<()> {
        let bytes = self.counts.map(u64::to_le_bytes);
        let written = self.file.write_all_at(bytes.as_flattened(), 0);
        self.written = written.is_ok();
        // Old counts would vouch for a stale spool.
        written.inspect_err(|_| drop(self.file.set_len(0)))
    }

    pub(super) fn is_current(&self) -> bool {
        self.written && name::is_at(&self.path, self.file.metadata().as_ref().ok())
    }

    pub(super) fn repair(&mut self) -> io::Result<()> {
        if self.is_current() {
            return Ok(());
        }
        self.file = private_file(&self.path, true)?;
        self.write()
    }
}
