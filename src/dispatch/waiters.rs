//! The threads that wait in `accept`. Each sleeps on its own, so that a start wakes only a thread
//! that can take it, however many wait.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::sync::Wakeup;

/// The process that a thread waits for, or `None` for any; and then its place in the queue.
pub type WaiterKey = (Option<Arc<str>>, u64);

#[derive(Default)]
pub struct Waiters {
    sleeping: BTreeMap<WaiterKey, Arc<Wakeup>>,
    arrivals: u64,
}

impl Waiters {
    pub fn add(&mut self, name: Option<Arc<str>>) -> (WaiterKey, Arc<Wakeup>) {
        self.arrivals += 1;
        let (key, wakeup) = ((name, self.arrivals), Arc::<Wakeup>::default());
        self.sleeping.insert(key.clone(), Arc::clone(&wakeup));
        (key, wakeup)
    }

    pub fn remove(&mut self, key: &WaiterKey) {
        self.sleeping.remove(key);
    }

    /// Takes those to wake for a start of this process: one that waits for it, and one that waits
    /// for any. The second is needed even so, because one of its kind that was woken earlier may
    /// take this start in place of its own.
    pub fn take_for_start(&mut self, name: &Arc<str>) -> impl Iterator<Item = Arc<Wakeup>> + use<> {
        self.take_first(Some(Arc::clone(name))).into_iter().chain(self.take_first(None))
    }

    pub fn take_all_for(&mut self, name: &Arc<str>) -> Vec<Arc<Wakeup>> {
        std::iter::from_fn(|| self.take_first(Some(Arc::clone(name)))).collect()
    }

    pub fn take_all(&mut self) -> Vec<Arc<Wakeup>> {
        std::mem::take(&mut self.sleeping).into_values().collect()
    }

    fn take_first(&mut self, name: Option<Arc<str>>) -> Option<Arc<Wakeup>> {
        let (key, _) = self.sleeping.range((name.clone(), 0)..=(name, u64::MAX)).next()?;
        self.sleeping.remove(&key.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_wakes_the_first_that_waits_for_it_and_the_first_that_waits_for_any() {
        let mut waiters = Waiters::default();
        let names = [Some("a"), Some("b"), None, Some("b"), None, Some("c")];
        let added = names.map(|name| waiters.add(name.map(Arc::from)).1);
        let woken: Vec<_> = waiters.take_for_start(&"b".into()).collect();
        assert_eq!(woken.len(), 2);
        assert!(Arc::ptr_eq(&woken[0], &added[1]) && Arc::ptr_eq(&woken[1], &added[2]));
        assert_eq!(waiters.take_all_for(&"b".into()).len(), 1);
        assert_eq!(waiters.take_all().len(), 3);
    }
}
