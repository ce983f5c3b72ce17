//! A handle that can be signalled from anywhere.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Pollable;
use super::event::Event;

/// An event, made on first use.
#[derive(Default)]
pub struct Flag(Mutex<Option<Event>>);

impl Flag {
    /// It is low when it is first opened, even if it was raised before.
    pub fn open(&self) -> io::Result<Pollable> {
        match &mut *self.event() {
            Some(event) => Ok(event.handle()),
            none => Ok(none.insert(Event::new()?).handle()),
        }
    }

    pub fn raise(&self) {
        self.event().iter().for_each(Event::set);
    }

    pub fn lower(&self) {
        self.event().iter().for_each(Event::reset);
    }

    pub fn leave_parent(&self) {}

    fn event(&self) -> MutexGuard<'_, Option<Event>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
