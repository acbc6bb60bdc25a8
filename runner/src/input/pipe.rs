//! Standard input and named pipes. A thread of their own waits on them, so that a signal need not.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};

use crate::work::receive;

/// The name of standard input, and of standard output.
pub const STANDARD: &str = "-";
/// What a pipe holds.
const CHUNK_BYTES: usize = 64 << 10;
const CHUNKS_AHEAD: usize = 8;

pub struct Pipe {
    chunks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
}

impl Pipe {
    pub fn open(path: PathBuf) -> io::Result<Self> {
        let (sender, chunks) = mpsc::sync_channel(CHUNKS_AHEAD);
        std::thread::Builder::new().spawn(move || {
            let outcome = forward(&path, |chunk| sender.send(Ok(chunk)).is_ok());
            outcome.or_else(|error| sender.send(Err(error)))
        })?;
        Ok(Self { chunks, current: Cursor::default() })
    }
}

/// Goes on until the pipe ends or `send` returns false.
fn forward(path: &Path, send: impl Fn(Vec<u8>) -> bool) -> io::Result<()> {
    let mut pipe: Box<dyn Read> = if path == STANDARD { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        match pipe.read(&mut buffer) {
            Ok(count) if count == 0 || !send(buffer[..count].to_vec()) => return Ok(()),
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            let chunk = receive(&self.chunks).map_err(io::Error::other)?;
            self.current = Cursor::new(chunk.transpose()?.unwrap_or_default());
        }
        self.current.read(buffer)
    }
}
