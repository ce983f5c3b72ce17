//! The command's list of its live launches, which it copies to the guard and to `STEM.jobs`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::PipeWriter;
use std::rc::Rc;
use std::sync::Arc;

use rustix::process::Pid;

use crate::orphans::guard_message::GuardMessage;
use crate::orphans::guard_pipe::GuardPipe;
use crate::orphans::launch_notes::{LaunchNotes, Note};
use crate::processes::process_table::ProcessIdentity;

#[derive(Default)]
pub struct GuardList {
    /// This leads to the guard, while there is one.
    pipe: Option<Arc<GuardPipe>>,
    /// What the guard has been told of each launch, by its number.
    messages: HashMap<u64, Vec<GuardMessage>>,
    /// This is set once the command holds the lock on the file.
    pub notes: Option<LaunchNotes>,
}

impl GuardList {
    /// Tells a new guard of every live launch.
    pub fn connect(&mut self, writer: PipeWriter, guard: Pid) {
        self.pipe = Some(Arc::new(GuardPipe { writer, guard }));
        for (&launch_number, messages) in &self.messages {
            for &message in messages {
                self.send(launch_number, message);
            }
        }
    }

    /// The guard takes this for the command's end.
    pub fn disconnect(&mut self) {
        self.pipe = None;
    }

    fn send(&self, launch_number: u64, message: GuardMessage) {
        if let Some(pipe) = self.pipe.as_ref().and_then(|it| it.with_room()) {
            message.send(launch_number, pipe);
        }
    }
}

/// The place of one launch in the list.
#[derive(Clone)]
pub struct GuardEntry {
    list: Rc<RefCell<GuardList>>,
    launch_number: u64,
    job: String,
    run_id: String,
}

impl GuardEntry {
    pub fn new(list: Rc<RefCell<GuardList>>, number: u64, job: &str, run_id: String) -> Self {
        Self { list, launch_number: number, job: job.into(), run_id }
    }

    /// Returns what the new process calls before its `exec`, so that the job never runs unknown to
    /// the guard. It is async-signal-safe.
    pub fn announcer(&self) -> impl Fn() + Send + Sync + use<> {
        let pipe = self.list.borrow().pipe.clone().filter(|it| it.with_room().is_some());
        let launch_number = self.launch_number;
        move || {
            let id = ProcessIdentity {
                pid: std::process::id() as i32,
                started: ProcessIdentity::UNKNOWN_START,
            };
            if let Some(pipe) = &pipe {
                GuardMessage::Leader(id).send(launch_number, &pipe.writer);
            }
        }
    }

    pub fn add_leader(&self, process: ProcessIdentity) {
        self.add(GuardMessage::Leader(process), process);
    }

    pub fn add_descendant(&self, process: ProcessIdentity) {
        self.add(GuardMessage::Descendant(process), process);
    }

    /// Says that the launch is over, so that nobody kills a later process with one of its pids.
    pub fn remove(&self) {
        let mut list = self.list.borrow_mut();
        list.send(self.launch_number, GuardMessage::Remove);
        list.messages.remove(&self.launch_number);
        if let Some(notes) = &mut list.notes {
            notes.remove(self.launch_number);
        }
    }

    fn add(&self, message: GuardMessage, process: ProcessIdentity) {
        let mut list = self.list.borrow_mut();
        list.send(self.launch_number, message);
        list.messages.entry(self.launch_number).or_default().push(message);
        if let Some(notes) = &mut list.notes {
            notes.add(self.launch_number, &Note::new(process, &self.run_id, &self.job));
        }
    }
}
