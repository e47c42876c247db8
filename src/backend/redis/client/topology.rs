//! Which primary of a cluster serves which slots.

use super::socket::Address;
use crate::backend::redis::RedisReply;
use crate::error::{Result, fail};
use redis::cluster_routing::Slot;
use std::collections::HashMap;

pub struct Topology {
    /// Each primary's address and ID.
    primaries: Vec<(Address, Vec<u8>)>,
    /// Indexes into `primaries`.
    owners: HashMap<Slot, usize>,
}

impl Topology {
    /// Reads the answer to `CLUSTER SLOTS` of the node at `source`.
    pub fn parse(reply: RedisReply, source: &Address) -> Result<Self> {
        let mut topology = Self { primaries: Vec::new(), owners: HashMap::new() };
        for range in reply.array()? {
            let Some((slots, primary)) = parse_range(&range, source) else {
                return fail!(CommandFailed, "{source} described its cluster in an unknown way");
            };
            let known = topology.primaries.iter().position(|known| *known == primary);
            let index = known.unwrap_or(topology.primaries.len());
            topology.primaries.extend(known.is_none().then_some(primary));
            topology.owners.extend(slots.filter_map(Slot::new).map(|slot| (slot, index)));
        }
        if topology.primaries.is_empty() {
            return fail!(Unavailable, "the cluster of {source} serves no slots");
        }
        Ok(topology)
    }

    pub fn primaries(&self) -> impl Iterator<Item = &Address> {
        self.primaries.iter().map(|primary| &primary.0)
    }

    /// For a slot without an owner, any primary will explain.
    pub fn owner(&self, key: &[u8]) -> &Address {
        &self.primaries[self.owners.get(&Slot::for_key(key)).copied().unwrap_or(0)].0
    }

    /// The primaries that have a slot which they lacked `before`.
    pub fn gained_since<'a>(&'a self, before: &Self) -> impl Iterator<Item = &'a Address> {
        self.owners.iter().filter_map(|(slot, &index)| {
            let owner = &self.primaries[index];
            let earlier = before.owners.get(slot).map(|&index| &before.primaries[index]);
            (earlier != Some(owner)).then_some(&owner.0)
        })
    }

    /// The nodes that `source` is moving keys to, from its answer to `CLUSTER NODES`. A node that
    /// is getting its first slot is not among the primaries yet.
    pub fn migration_targets(&self, nodes: &str, source: &Address) -> Vec<Address> {
        let locate = |id: &str| match self.primaries.iter().find(|known| known.1 == id.as_bytes()) {
            Some(known) => Some(known.0.clone()),
            None => {
                let line = nodes.lines().find_map(|line| line.strip_prefix(id))?;
                source.neighbour(line.trim_start().split('@').next()?)
            }
        };
        let ids = nodes.split_whitespace().filter_map(|field| field.split_once("->-"));
        ids.filter_map(|(_slot, id)| locate(id.trim_end_matches(']'))).collect()
    }
}

type SlotRange = (std::ops::RangeInclusive<u16>, (Address, Vec<u8>));

fn parse_range(range: &RedisReply, source: &Address) -> Option<SlotRange> {
    use RedisReply::{Array, Bytes, Integer};
    let Array(range) = range else { return None };
    let [Integer(first), Integer(last), Array(primary), ..] = &range[..] else { return None };
    let [host, Integer(port), Bytes(id), ..] = &primary[..] else { return None };
    let host = if let Bytes(host) = host { str::from_utf8(host).ok()? } else { "" };
    let address = source.neighbour(&format!("{host}:{port}"))?;
    Some((u16::try_from(*first).ok()?..=u16::try_from(*last).ok()?, (address, id.clone())))
}
