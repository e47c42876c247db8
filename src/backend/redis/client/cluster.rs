//! Redis Cluster: routing by slot, following redirections, and scanning every primary.

use super::connection::Settings;
use super::node::Node;
use super::socket::{Address, Deadline};
use super::topology::Topology;
use crate::backend::redis::like::{PageVisitor, command};
use crate::backend::redis::{RedisCommands, RedisLike, RedisReply, exactly};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::sys::fork::ForkSafeMutex;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::time::Duration;

const ASKING: &[u8] = b"*1\r\n$6\r\nASKING\r\n";
/// A `MOVED` and then an `ASK` are normal. More mean that nodes disagree, and need a moment.
const QUICK_ROUNDS: usize = 3;
const PAUSE: Duration = Duration::from_millis(5);

pub struct Cluster {
    seeds: Vec<Address>,
    settings: Arc<Settings>,
    /// The child of a fork starts again from the seeds.
    state: ForkSafeMutex<State>,
}

#[derive(Default)]
struct State {
    topology: Option<Arc<Topology>>,
    nodes: BTreeMap<Address, Arc<Node>>,
    /// A node that failed, and may have been replaced since.
    suspect: Option<Address>,
}

/// Commands that go to one node together: a single one, or a transaction.
struct Unit {
    commands: Range<usize>,
    /// Where a redirection sent it.
    sent_on: Option<Address>,
    asking: bool,
}

impl Cluster {
    pub fn new(seeds: Vec<Address>, settings: Arc<Settings>) -> Self {
        Self { seeds, settings, state: ForkSafeMutex::default() }
    }

    fn deadline(&self) -> Deadline {
        Deadline::after(self.settings.timeout)
    }

    fn node(&self, address: &Address) -> Arc<Node> {
        let new = || Arc::new(Node::new(address.clone(), self.settings.clone()));
        self.state.lock().nodes.entry(address.clone()).or_insert_with(new).clone()
    }

    fn topology(&self, deadline: Deadline) -> Result<Arc<Topology>> {
        let state = self.state.lock();
        let (known, in_doubt) = (state.topology.clone(), state.suspect.is_some());
        drop(state);
        match known {
            Some(known) if in_doubt => Ok(self.refresh(deadline.share(false)).unwrap_or(known)),
            Some(known) => Ok(known),
            None => self.refresh(deadline),
        }
    }

    /// Asks one node after another for the topology, a suspect one last.
    fn refresh(&self, deadline: Deadline) -> Result<Arc<Topology>> {
        let mut state = self.state.lock();
        let suspect = state.suspect.take();
        let mut sources: Vec<_> =
            state.topology.iter().flat_map(|known| known.primaries()).cloned().collect();
        drop(state);
        let seeds: Vec<_> = self.seeds.iter().filter(|s| !sources.contains(s)).cloned().collect();
        sources.extend(seeds);
        sources.sort_by_key(|source| Some(source) == suspect.as_ref());

        let question = RedisCommands::of(&[&[b"CLUSTER", b"SLOTS"]])?;
        let mut outcome = fail!(Internal, "the cluster has no address");
        for (index, source) in sources.iter().enumerate() {
            outcome = outcome.or_else(|_| {
                let deadline = deadline.share(index + 1 == sources.len());
                let [slots] = exactly(self.node(source).run(&question, deadline)?)?;
                Topology::parse(slots, source)
            });
        }
        // The caller's own commands have not been sent.
        let topology = Arc::new(outcome.map_err(|error| match error.kind() {
            ErrorKind::Timeout => Error::new(ErrorKind::Unavailable, error),
            _ => error,
        })?);
        let mut state = self.state.lock();
        state.nodes.retain(|address, _| topology.primaries().any(|primary| primary == address));
        Ok(state.topology.insert(topology).clone())
    }

    /// Sends each node its units, then collects the replies. Gives the units that were redirected.
    fn round(
        &self,
        topology: &Topology,
        commands: &RedisCommands,
        units: &[Unit],
        replies: &mut [RedisReply],
        deadline: Deadline,
    ) -> Vec<Unit> {
        let mut routes = BTreeMap::<&Address, Vec<&Unit>>::new();
        for unit in units {
            let owner = || topology.owner(unit.key(commands));
            routes.entry(unit.sent_on.as_ref().unwrap_or_else(owner)).or_default().push(unit);
        }
        // Every caller borrows connections in the order of addresses, so none waits in a circle.
        let routes: Vec<_> = routes.into_iter().map(|(to, units)| (self.node(to), units)).collect();
        // A node that stalls may use only half of the time, so that the others' keys still work.
        let last = routes.len().saturating_sub(1);
        let mut exchanges = Vec::new();
        for (index, (node, units)) in routes.iter().enumerate() {
            let wire = wire(commands, units);
            exchanges.push(wire.and_then(|wire| node.send(&wire, deadline.share(index == last))));
        }

        let mut redirected = Vec::new();
        for (index, ((node, units), exchange)) in routes.iter().zip(exchanges).enumerate() {
            let count = units.iter().map(|unit| unit.commands.len() + usize::from(unit.asking));
            let deadline = deadline.share(index == last);
            let answers = exchange.and_then(|exchange| exchange.receive(count.sum(), deadline));
            if answers.is_err() {
                self.state.lock().suspect = Some(node.address.clone());
            }
            let mut answers = answers.map(Vec::into_iter);
            for unit in units {
                let replies = &mut replies[unit.commands.clone()];
                match &mut answers {
                    Ok(answers) => {
                        let answers = answers.skip(usize::from(unit.asking));
                        replies.iter_mut().zip(answers).for_each(|(reply, answer)| *reply = answer);
                        redirected.extend(unit.redirected(replies, &node.address));
                    }
                    Err(error) => replies.fill(RedisReply::Error(error.clone())),
                }
            }
        }
        redirected
    }

    /// The nodes that may have received keys since the cluster looked like `before`.
    fn recipients_since(&self, before: &Topology) -> Result<BTreeSet<Address>> {
        let mut recipients = BTreeSet::new();
        for source in before.primaries() {
            match command(&*self.node(source), &[b"CLUSTER", b"NODES"])?.bytes() {
                Ok(nodes) => recipients
                    .extend(before.migration_targets(&String::from_utf8_lossy(&nodes), source)),
                Err(_) => recipients.extend(before.primaries().cloned()),
            }
        }
        // Asked last, so that a migration that has just ended shows here.
        recipients.extend(self.refresh(self.deadline())?.gained_since(before).cloned());
        Ok(recipients)
    }

    fn scan_nodes<'a>(
        &self,
        addresses: impl IntoIterator<Item = &'a Address>,
        pattern: &[u8],
        visit: PageVisitor<'_>,
    ) -> Result<ControlFlow<()>> {
        for address in addresses {
            if self.node(address).scan_all(pattern, visit)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}

impl RedisLike for Cluster {
    fn check(&self) -> Result<()> {
        self.refresh(self.deadline()).map(drop)
    }

    fn is_cluster(&self) -> bool {
        true
    }

    fn pipeline(&self, commands: &RedisCommands) -> Result<Vec<RedisReply>> {
        let deadline = self.deadline();
        let mut replies = vec![RedisReply::Nil; commands.len()];
        let mut units = Unit::split(commands);
        let mut topology = self.topology(deadline)?;
        for round in 1.. {
            units = self.round(&topology, commands, &units, &mut replies, deadline);
            if units.is_empty() || deadline.left().is_err() {
                break;
            }
            if round >= QUICK_ROUNDS {
                std::thread::sleep(PAUSE);
            }
            if units.iter().any(|unit| !unit.asking) {
                topology = self.refresh(deadline.share(false)).unwrap_or(topology);
            }
        }
        Ok(replies)
    }

    fn scan_all(&self, pattern: &[u8], visit: PageVisitor<'_>) -> Result<ControlFlow<()>> {
        let before = self.refresh(self.deadline())?;
        if self.scan_nodes(before.primaries(), pattern, visit)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
        // A key may have moved from a node that was yet to be scanned to one that had been.
        self.scan_nodes(&self.recipients_since(&before)?, pattern, visit)
    }
}

impl Unit {
    fn split(commands: &RedisCommands) -> Vec<Self> {
        let unit = |commands| Self { commands, sent_on: None, asking: false };
        match commands.len() {
            len @ 2.. if commands.args(0).next() == Some(b"MULTI") => vec![unit(0..len)],
            len => (0..len).map(|index| unit(index..index + 1)).collect(),
        }
    }

    fn key<'a>(&self, commands: &'a RedisCommands) -> &'a [u8] {
        let first = self.commands.start + usize::from(self.commands.len() > 1);
        let mut args = commands.args(first);
        let before_key = if args.next() == Some(b"EVAL") { 2 } else { 0 };
        args.nth(before_key).unwrap_or_default()
    }

    /// The same commands for another node, if `source` ran none of them and said where to go.
    fn redirected(&self, replies: &[RedisReply], source: &Address) -> Option<Self> {
        if !matches!(replies.last(), Some(RedisReply::Error(_))) {
            return None;
        }
        replies.iter().find_map(|reply| {
            let RedisReply::Error(error) = reply else { return None };
            let message = error.to_string();
            let [kind @ ("MOVED" | "ASK"), _slot, target] =
                message.split(' ').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let sent_on = Some(source.neighbour(target)?);
            Some(Self { commands: self.commands.clone(), sent_on, asking: kind == "ASK" })
        })
    }
}

fn wire(commands: &RedisCommands, units: &[&Unit]) -> Result<Vec<u8>> {
    let mut wire = Vec::new();
    for unit in units {
        for part in [if unit.asking { ASKING } else { &[] }, commands.wire(unit.commands.clone())] {
            wire.try_reserve(part.len())?;
            wire.extend_from_slice(part);
        }
    }
    Ok(wire)
}
