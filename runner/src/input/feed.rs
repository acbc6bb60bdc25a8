//! Input that a thread of its own reads ahead: pipes, so that a signal need not wait on them, and compressed
//! files, so that decompressing never pauses.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};

use super::codec::Reader;
use crate::work::receive;

/// The name of standard input, and of standard output.
pub const STANDARD: &str = "-";
const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_AHEAD: usize = 6;

/// A buffer, and how much of it is filled. An empty one ends the input.
type Chunk = (Vec<u8>, usize);

pub struct Feed {
    chunks: Receiver<io::Result<Chunk>>,
    used: Sender<Vec<u8>>,
    current: io::Take<Cursor<Vec<u8>>>,
    has_ended: bool,
}

/// Lets each end of a pipe work for longer before it waits for the other. It is only an aid.
pub fn widen_pipe(_pipe: impl AsFd) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(_pipe, CHUNK_BYTES);
}

impl Feed {
    pub fn of_pipe(path: PathBuf) -> io::Result<Self> {
        Self::new(move || {
            let pipe =
                if path == *STANDARD { io::stdin().as_fd().try_clone_to_owned()?.into() } else { File::open(path)? };
            widen_pipe(&pipe);
            Ok(Box::new(pipe))
        })
    }

    pub fn new(open: impl FnOnce() -> io::Result<Reader> + Send + 'static) -> io::Result<Self> {
        let ((sender, chunks), (used, reusable)) = (mpsc::sync_channel(CHUNKS_AHEAD), mpsc::channel());
        std::thread::Builder::new().spawn(move || {
            let outcome = open().and_then(|input| forward(input, reusable, |chunk| sender.send(Ok(chunk)).is_ok()));
            outcome.or_else(|error| sender.send(Err(error)))
        })?;
        Ok(Self { chunks, used, current: Cursor::default().take(0), has_ended: false })
    }
}

/// Goes on until the input ends or `send` returns false.
fn forward(mut input: Reader, reusable: Receiver<Vec<u8>>, send: impl Fn(Chunk) -> bool) -> io::Result<()> {
    loop {
        let mut buffer = reusable.try_recv().unwrap_or_default();
        buffer.resize(CHUNK_BYTES, 0);
        match input.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
            Ok(count) => {
                if !send((buffer, count)) || count == 0 {
                    return Ok(());
                }
            }
        }
    }
}

impl Read for Feed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.limit() == 0 && !self.has_ended {
            let chunk = receive(&self.chunks).map_err(io::Error::other)?;
            let (bytes, filled) = chunk.ok_or_else(|| io::Error::other("its reader stopped early"))??;
            let used = std::mem::replace(&mut self.current, Cursor::new(bytes).take(filled as u64));
            (_, self.has_ended) = (self.used.send(used.into_inner().into_inner()), filled == 0);
        }
        self.current.read(buffer)
    }
}
