//! A run's ways in to the output buffer: direct writes and pipes.

use std::io::PipeWriter;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};

use crate::error::{Error, Kind, Result};
use crate::output::{Buffer, ContinuedBy, RunOutput, Splitter, plain_text};
use crate::sync::lock;
use crate::sys::{self, OutputPipe};
use crate::wire::request::Stream;

/// Where a run's lines go. There is none when they are not to be sent.
type Destination = Option<(Arc<Buffer>, Arc<RunOutput>)>;

/// Takes a run's output until the run is reported.
pub struct Capture {
    destination: Destination,
    is_closed: AtomicBool,
    pipes: Mutex<Vec<Weak<Pipe>>>,
}

impl Capture {
    pub fn new(destination: Destination) -> Self {
        Self { destination, is_closed: AtomicBool::new(false), pipes: Mutex::default() }
    }

    pub fn write(&self, stream: Stream, bytes: &[u8], continued_by: ContinuedBy) -> Result {
        if self.is_closed.load(SeqCst) {
            return Err(Kind::Closed.into());
        }
        if let Some((buffer, run)) = &self.destination {
            buffer.write_continued_by(run, stream, bytes, continued_by);
            // `close` may have come and gone meanwhile, and no one else would end this line.
            if self.is_closed.load(SeqCst) {
                buffer.finish_lines(run);
            }
        }
        Ok(())
    }

    /// Writes the text of an error with all of its words, and apart from any unfinished line.
    pub fn write_reason(&self, reason: &str) {
        if !self.is_closed.load(SeqCst) {
            self.queue_reason(reason);
        }
    }

    fn queue_reason(&self, reason: &str) {
        if let Some((buffer, run)) = &self.destination {
            let lines = buffer.hidden_tokens.redact_across_lines(&plain_text(reason)) + "\n";
            let mut splitter = Splitter::default();
            buffer.write_with_splitter(run, Stream::Stderr, &mut splitter, lines.as_bytes());
        }
    }

    pub fn open_pipe(&self, stream: Stream) -> Result<PipeWriter> {
        let mut pipes = lock(&self.pipes);
        if self.is_closed.load(SeqCst) {
            // In C the code for `Closed` is positive, and would pass for a descriptor.
            return Err(Kind::State.into());
        }
        let (reader, writer) =
            OutputPipe::open().map_err(|error| Error::system("open a pipe", error))?;
        let output = PipeOutput {
            destination: self.destination.clone(),
            stream,
            splitter: Splitter::default(),
        };
        let pipe = Arc::new(Pipe { reader, output: Mutex::new(output) });
        pipes.retain(|pipe| pipe.strong_count() > 0);
        pipes.push(Arc::downgrade(&pipe));
        sys::thread::spawn("synapsys-pipe", move || pipe.read_until_closed())
            .map_err(|error| Error::system("start a thread", error))?;
        Ok(writer)
    }

    pub fn output(&self) -> Option<Arc<RunOutput>> {
        self.destination.as_ref().map(|(_, output)| Arc::clone(output))
    }

    pub fn refuse_writes(&self) {
        self.is_closed.store(true, SeqCst);
    }

    /// Queues what is left in pipes and unfinished lines, and then how the run ended.
    pub fn close(&self, note: Option<&str>, failure: Option<&str>) {
        self.refuse_writes();
        let pipes = std::mem::take(&mut *lock(&self.pipes));
        for pipe in pipes.iter().filter_map(Weak::upgrade) {
            pipe.drain();
        }
        if let Some((buffer, run)) = &self.destination {
            buffer.finish_lines(run);
            if let Some(note) = note {
                buffer.write(run, Stream::Stdout, note.as_bytes());
            }
        }
        if let Some(reason) = failure {
            self.queue_reason(reason);
        }
    }
}

/// Where a pipe's bytes go. It has a splitter of its own, so its unfinished line mixes with no other.
struct PipeOutput {
    destination: Destination,
    stream: Stream,
    splitter: Splitter,
}

impl PipeOutput {
    fn write(&mut self, bytes: &[u8]) {
        if let Some((buffer, run)) = &self.destination {
            buffer.write_with_splitter(run, self.stream, &mut self.splitter, bytes);
        }
    }

    fn close(&mut self) {
        self.write(b"\n");
        self.destination = None;
    }
}

struct Pipe {
    reader: OutputPipe,
    /// It is held across each read, so that `drain` sees every byte either queued or still in the pipe.
    output: Mutex<PipeOutput>,
}

impl Pipe {
    /// Reads until the last writer closes, even long after the run and its worker have gone.
    /// A writer therefore never blocks for good, and never gets SIGPIPE.
    fn read_until_closed(&self) {
        let mut bytes = [0; 16 * 1024];
        loop {
            self.reader.wait();
            let mut output = lock(&self.output);
            match self.reader.read(&mut bytes) {
                Some(count) => output.write(&bytes[..count]),
                None => return output.close(),
            }
        }
    }

    /// Takes only what is there now, since a child that outlives the run may never stop writing.
    fn drain(&self) {
        let mut output = lock(&self.output);
        let mut bytes = vec![0; self.reader.bytes_waiting()];
        let count = self.reader.read(&mut bytes).unwrap_or(0);
        output.write(&bytes[..count]);
        output.close();
    }
}
