//! What each entry may be.

use super::{Client, Mix, Name, Op, Space};
use std::collections::BTreeMap;

/// For each name, the versions that a read may find, oldest first. `None` is absence.
#[derive(Clone)]
pub struct Ledger {
    states: BTreeMap<Name, Vec<Option<u64>>>,
    /// Any entry but a raw one may be gone.
    pub lossy: bool,
}

impl Ledger {
    pub fn new(mix: &Mix) -> Self {
        Self { states: mix.names().map(|name| (name, vec![None])).collect(), lossy: false }
    }

    pub fn lossy(self) -> Self {
        Self { lossy: true, ..self }
    }

    fn each_change(&mut self, op: Op, change: impl Fn(&mut Vec<Option<u64>>, Option<u64>)) {
        let (name, state) = match op {
            Op::Write(name, version, _) => (name, Some(version)),
            Op::Delete(name) => (name, None),
            Op::Expire(number) => (Name(Space::Typed, number), None),
            Op::Clear(cleared) => {
                let is_cleared =
                    |space| space == cleared || (cleared == Space::Plain && space != Space::Raw);
                let states = self.states.iter_mut().filter(|(name, _)| is_cleared(name.0));
                return states.for_each(|(_, states)| change(states, None));
            }
            Op::Read(_) | Op::Compact | Op::Sync | Op::Rebuild => return,
        };
        change(self.states.entry(name).or_insert_with(|| vec![None]), state);
    }

    /// Notes an operation that may or may not have happened.
    pub fn attempt(&mut self, op: Op) {
        self.each_change(op, Vec::push);
    }

    /// Notes an operation that returned.
    pub fn acknowledge(&mut self, op: Op) {
        self.each_change(op, |states, state| *states = vec![state]);
    }

    /// Runs operations that must succeed.
    pub fn run(&mut self, client: &Client, ops: impl IntoIterator<Item = Op>) {
        for op in ops {
            client.apply(op).unwrap();
            self.acknowledge(op);
        }
    }

    pub fn allows(&self, name: Name, found: Option<u64>) -> bool {
        self.states[&name].contains(&found)
            || (found.is_none() && self.lossy && name.0 != Space::Raw)
    }

    /// Reads every name. What was seen can no longer give way to anything older.
    #[track_caller]
    pub fn check(&mut self, client: &Client) {
        self.check_keeping(client, usize::MAX);
    }

    /// Like `check`, once nothing is left unfinished: what was seen stays.
    #[track_caller]
    pub fn settle(&mut self, client: &Client) {
        self.check_keeping(client, 1);
    }

    #[track_caller]
    fn check_keeping(&mut self, client: &Client, kept: usize) {
        for (&name, states) in &mut self.states {
            let found = client.read(name).unwrap();
            match states.iter().position(|&state| state == found) {
                Some(seen) => drop(states.drain(..seen)),
                None if found.is_none() && self.lossy && name.0 != Space::Raw => states[0] = None,
                None => panic!("{name:?} is {found:?}, and may only be {states:?}"),
            }
            states.truncate(kept);
        }
    }

    /// The full check of a store in which every fault is over.
    #[track_caller]
    pub fn audit(&mut self, client: &Client) {
        self.settle(client);
        client.assert_sound();
        // Whatever is alive in the log but not in the index would come back now.
        client.apply(Op::Rebuild).unwrap();
        Self { lossy: false, ..self.clone() }.settle(client);
    }
}
