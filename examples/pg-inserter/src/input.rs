//! Reads files of `ID<tab>VALUE` lines.

use std::fs::File;
use std::io::{BufRead, BufReader, Split};
use std::iter::Enumerate;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Input {
    path: String,
    lines: Enumerate<Split<BufReader<File>>>,
}

pub struct Line {
    /// `FILE:LINE`, for messages.
    pub origin: String,
    pub bytes: Vec<u8>,
}

impl Input {
    pub fn open(path: &str) -> Result<Self, String> {
        let file = File::open(path).map_err(|error| format!("{path}: {error}"))?;
        Ok(Self {
            path: path.to_owned(),
            lines: BufReader::new(file).split(b'\n').enumerate(),
        })
    }

    /// The next line that is not blank.
    pub fn next_line(&mut self) -> Result<Option<Line>, String> {
        for (index, bytes) in &mut self.lines {
            let origin = format!("{}:{}", self.path, index + 1);
            let bytes = bytes.map_err(|error| format!("{origin}: {error}"))?;
            // Files that were joined have a mark on later lines too.
            let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes);
            let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes).to_vec();
            if !bytes.trim_ascii().is_empty() {
                return Ok(Some(Line { origin, bytes }));
            }
        }
        Ok(None)
    }
}

impl Line {
    /// Its id and value, or why it has none.
    pub fn fields(&self) -> Result<(&str, &str), &'static str> {
        let text = str::from_utf8(&self.bytes).map_err(|_| "the line is not UTF-8")?;
        match text.split_once('\t') {
            _ if text.contains('\0') => Err("the line has a NUL byte"),
            _ if text.contains('\r') => Err("the line has a CR inside it: use LF or CRLF endings"),
            Some(("", _)) => Err("the id is empty"),
            // The quotes would be stored, here and in the value.
            Some((id, _)) if id.starts_with('"') => Err("the id is quoted: save without quotes"),
            Some((id, value)) if !value.contains('\t') => Ok((id, value)),
            _ => Err("the line must have exactly one tab, between the id and the value"),
        }
    }
}
