//! The writer lock: one word that holds its owner's token.

use super::DataStore;
use super::layout::control::{
    self, DAMAGED, HANDED_OVER_AT, INTERRUPTED, LOCK, PROGRESS, RESTING, WAITING,
};
use crate::error::{Result, fail};
use crate::options::Durability;
use std::ops::Deref;
use std::time::{Duration, Instant};

/// Proof of holding the lock. It is passed by value, so that it stays in a register.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    store: &'a DataStore,
}

impl Deref for Writer<'_> {
    type Target = DataStore;

    #[inline(always)]
    fn deref(&self) -> &DataStore {
        self.store
    }
}

/// Unlocks when dropped.
pub(super) struct Locked<'a>(Writer<'a>);

impl<'a> Deref for Locked<'a> {
    type Target = Writer<'a>;

    #[inline(always)]
    fn deref(&self) -> &Writer<'a> {
        &self.0
    }
}

impl Drop for Locked<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.map.load(control::JOURNAL_LEN) != 0 && std::thread::panicking() {
            self.map.store(DAMAGED, 1);
        }
        self.map.store(LOCK, 0);
    }
}

impl DataStore {
    /// Runs a user's change under the lock, and syncs it if this handle syncs every write.
    #[inline(always)]
    pub(crate) fn change<T>(&self, change: impl FnMut(Writer<'_>) -> Result<T>) -> Result<T> {
        let outcome = self.with_writer(change)?;
        if self.durability == Durability::EveryWrite {
            self.sync()?;
        }
        Ok(outcome)
    }

    /// Runs `work` under the lock. If it fails on damage, it runs again after a rebuild, so it
    /// must not fail once it has taken effect.
    #[inline(always)]
    pub(crate) fn with_writer<T>(
        &self,
        mut work: impl FnMut(Writer<'_>) -> Result<T>,
    ) -> Result<T> {
        let writer = self.lock()?;
        let mut rebuilt = false;
        loop {
            if writer.needs_attention() {
                writer.attend()?;
            }
            let outcome = work(*writer);
            if outcome.is_ok() || !writer.back_out() || std::mem::replace(&mut rebuilt, true) {
                return outcome;
            }
        }
    }

    /// Lets a waiting writer in, between the parts of a long job.
    pub(super) fn give_way(&self) {
        if self.map.load(WAITING) != 0 && self.map.swap_if(WAITING, 1, 0) {
            std::thread::sleep(2 * Waiting::FIRST_SLEEP);
        }
    }

    /// The lock, if it is free and no recovery is due.
    pub(super) fn try_lock(&self) -> Option<Locked<'_>> {
        let token = self.medium.token().ok()?;
        let writer = (self.map.load(LOCK) == 0 && self.map.swap_if(LOCK, 0, token))
            .then(|| Locked(Writer { store: self }))?;
        self.map.store(RESTING, 0);
        (!writer.needs_attention()).then_some(writer)
    }

    #[inline(always)]
    fn lock(&self) -> Result<Locked<'_>> {
        let token = self.medium.token()?;
        if !self.map.swap_if(LOCK, 0, token) {
            self.wait_for_lock(token)?;
        }
        Ok(Locked(Writer { store: self }))
    }

    #[cold]
    fn wait_for_lock(&self, token: u64) -> Result<()> {
        self.yield_a_turn();
        let mut waiting = Waiting::new(self.timeout);
        loop {
            if self.map.load(WAITING) != 1 {
                self.map.store(WAITING, 1);
            }
            let slept = waiting.pause(self.map.load(PROGRESS))?;
            let owner = self.map.load(LOCK);
            let abandoned = owner != 0 && slept && !self.medium.is_alive(owner)?;
            if (owner == 0 || abandoned) && self.map.swap_if(LOCK, owner, token) {
                self.map.store(HANDED_OVER_AT, self.map.load(PROGRESS));
                if abandoned {
                    self.map.store(INTERRUPTED, 1);
                }
                return Ok(());
            }
        }
    }

    /// A writer that misses the lock just as a waiter got it was writing flat out. If the other is
    /// too, it gets a long turn: each hand-over moves the hot cache lines to another core.
    fn yield_a_turn(&self) {
        let progress = self.map.load(PROGRESS);
        if progress.wrapping_sub(self.map.load(HANDED_OVER_AT)) <= Waiting::FEW_STEPS {
            spin_until(Instant::now() + Waiting::FIRST_SPIN);
            if self.map.load(PROGRESS).wrapping_sub(progress) > Waiting::FEW_STEPS {
                std::thread::sleep(Waiting::TURN);
            }
        }
    }
}

fn spin_until(deadline: Instant) {
    while Instant::now() < deadline {
        std::hint::spin_loop();
    }
}

impl Writer<'_> {
    #[inline(always)]
    pub(super) fn needs_attention(self) -> bool {
        self.map.load(RESTING) | self.map.load(INTERRUPTED) | self.map.load(DAMAGED) != 0
    }

    /// Tells waiters that this writer is still at work.
    #[inline(always)]
    pub(super) fn show_progress(self) {
        self.map.store(PROGRESS, self.map.load(PROGRESS).wrapping_add(1));
    }
}

/// Backs off, and gives up on an owner that shows no progress for the whole timeout.
///
/// Nobody is woken, so unlocking is one store.
pub(super) struct Waiting {
    timeout: Duration,
    pauses: u32,
    progress: u64,
    progress_seen: Instant,
}

impl Waiting {
    const FEW_STEPS: u64 = 3;
    const TURN: Duration = Duration::from_micros(500);
    const SPINS: u32 = 3;
    const FIRST_SPIN: Duration = Duration::from_micros(2);
    const FIRST_SLEEP: Duration = Duration::from_micros(20);
    const LONGEST_SLEEP: Duration = Duration::from_millis(1);

    pub fn new(timeout: Duration) -> Self {
        Self { timeout, pauses: 0, progress: 0, progress_seen: Instant::now() }
    }

    /// Says whether it slept, after which a system call costs little more.
    pub fn pause(&mut self, progress: u64) -> Result<bool> {
        let now = Instant::now();
        if std::mem::replace(&mut self.progress, progress) != progress {
            self.progress_seen = now;
        }
        let stalled = now - self.progress_seen;
        self.pauses = self.pauses.saturating_add(1);
        if self.pauses <= Self::SPINS {
            spin_until(now + Self::FIRST_SPIN * self.pauses);
            return Ok(false);
        }
        // The owner has been checked at least once before this can fail.
        if self.pauses > Self::SPINS + 1 && stalled >= self.timeout {
            return fail!(
                Busy,
                "another process holds the store and has not moved for {:?}",
                self.timeout
            );
        }
        std::thread::sleep(stalled.clamp(Self::FIRST_SLEEP, Self::LONGEST_SLEEP));
        Ok(true)
    }
}
