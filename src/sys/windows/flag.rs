//! A handle that can be signalled from anywhere.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::event::Event;

/// What an event loop waits on: an event's handle to wait for, and never to reset or close.
pub type Pollable = std::os::windows::io::RawHandle;

/// An event, made on first use.
#[derive(Default)]
pub struct Flag(Mutex<Option<Event>>);

impl Flag {
    /// Returns the handle to wait for. The first call finds the flag lowered, even after a `raise`.
    pub fn open(&self) -> io::Result<Pollable> {
        match &mut *self.event() {
            Some(event) => Ok(event.handle()),
            none => Ok(none.insert(Event::new()?).handle()),
        }
    }

    pub fn raise(&self) {
        if let Some(event) = &*self.event() {
            event.set();
        }
    }

    pub fn lower(&self) {
        if let Some(event) = &*self.event() {
            event.reset();
        }
    }

    /// Does nothing, since Windows has no `fork`.
    pub fn leave_parent(&self) {}

    fn event(&self) -> MutexGuard<'_, Option<Event>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
