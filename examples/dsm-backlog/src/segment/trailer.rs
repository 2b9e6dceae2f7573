//! The sidecar's own labels, after the end of the layout, where no worker looks.
//!
//! They fill the parts that workers left empty, so a successor with other labels needs them. Only
//! Linux reads and writes shared memory as a file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::Layout;
use crate::stored;

const VERSION: u8 = 1;

pub(super) fn write(file: &File, layout: &Layout) -> io::Result<()> {
    match &layout.own {
        Some(own) if cfg!(target_os = "linux") => {
            let bytes = stored::wrap(VERSION, &own.each_ref().map(|part| &**part));
            file.write_all_at(&bytes, layout.bytes() as u64)
        }
        _ => Ok(()),
    }
}

/// `None` for a segment of 0.3.0 or older.
pub(super) fn read(mut file: &File, layout: &Layout) -> Option<[Arc<str>; 3]> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(layout.bytes() as u64)).ok()?;
    file.read_to_end(&mut bytes).ok()?;
    let (_, body) = stored::open(&bytes).filter(|&(version, _)| version == VERSION)?;
    let parts: [&str; 3] = rmp_serde::from_slice(body).ok()?;
    Some(parts.map(Arc::from))
}
