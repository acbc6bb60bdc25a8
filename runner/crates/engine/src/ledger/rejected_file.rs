//! Writes `_rejected.jsonl`.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use mrrun_core::error::{IoContext, Result};
use mrrun_storage::publish::start_write_back;

use super::Rejection;

const BUFFER_BYTES: usize = 256 << 10;
/// The disk is asked to start on each so many bytes, so that the final sync is short.
const WRITE_BACK_BYTES: usize = 8 << 20;

/// The file is made by the first bad record.
pub struct RejectedFile {
    path: PathBuf,
    writer: Option<BufWriter<File>>,
    bytes_since_write_back: usize,
}

impl RejectedFile {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            writer: None,
            bytes_since_write_back: 0,
        }
    }

    /// Adds rejections of one unit of `file`, whose first line has the number `first_line`.
    pub fn append(&mut self, file: &str, first_line: u64, rejections: &[Rejection]) -> Result<()> {
        self.try_append(file, first_line, rejections)
            .during("write", &self.path)
    }

    fn try_append(
        &mut self,
        file: &str,
        first_line: u64,
        rejections: &[Rejection],
    ) -> io::Result<()> {
        let writer = match &mut self.writer {
            Some(writer) => writer,
            unopened => unopened.insert(BufWriter::with_capacity(
                BUFFER_BYTES,
                File::create(&self.path)?,
            )),
        };
        let line_start = format!("{{\"file\":{},\"line\":", serde_json::Value::from(file));
        let mut digits = itoa::Buffer::new();
        for rejection in rejections {
            let details = rejection.json.strip_prefix('{').expect("it is an object");
            for piece in [
                &line_start,
                digits.format(first_line + rejection.line),
                ",",
                details,
                "\n",
            ] {
                writer.write_all(piece.as_bytes())?;
            }
            self.bytes_since_write_back += details.len();
        }
        if self.bytes_since_write_back >= WRITE_BACK_BYTES {
            start_write_back(writer.get_ref(), None);
            self.bytes_since_write_back = 0;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        match &mut self.writer {
            Some(writer) => writer.flush().during("write", &self.path),
            None => Ok(()),
        }
    }
}
