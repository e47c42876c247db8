//! Flipped bits, zeroed pages and truncation in every region of a closed store, and torn copies.

use super::rig::*;
use crate::store::index::{SLOTS, Slot};
use crate::store::layout::{Column, SEGMENT, Segment, control};
use crate::store::log::Role;
use crate::sys::faults::inject;
use crate::{ErrorKind, VerifyReport};
use std::cell::RefCell;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

/// Bytes whose damage has the same consequences.
struct Region {
    name: &'static str,
    ranges: Vec<Range<usize>>,
    /// The most entries that one flipped bit may cost.
    cost: usize,
    /// Whether every bit matters, so that `verify` has to notice each.
    reported: bool,
}

/// A closed store with every kind of record, garbage, and two shards.
struct Victim {
    scratch: Scratch,
    mix: Mix,
    bytes: Vec<u8>,
    ledger: Ledger,
    entries: usize,
    regions: Vec<Region>,
}

impl Victim {
    fn new() -> Self {
        let mix = Mix { keys: 0..320, usual_len: 100, longest_len: 1500, ..Mix::numerous() };
        let (scratch, mut ledger) = (Scratch::in_memory(), Ledger::new(&mix));
        let client = Client::open(&scratch.path, &options(MIB)).unwrap();
        ledger.run(&client, mix.ops(random().u64(..)).take(9000));
        ledger.run(&client, mix.spaces.iter().map(|&space| Op::Write(Name(space, 0), 1, 40_000)));
        assert!(client.store().shape().count() > 1);
        let (entries, regions) = (Self::count(&mix, &client), regions(&client, &mix));
        drop(client);
        Self { bytes: scratch.bytes(), scratch, mix, ledger, entries, regions }
    }

    fn count(mix: &Mix, client: &Client) -> usize {
        mix.names().filter(|&name| client.read(name).unwrap().is_some()).count()
    }

    /// Opens damaged bytes, as this file or as a copy of it.
    fn open(&self, bytes: &[u8], as_copy: bool) -> Client {
        let copy = as_copy.then(Scratch::in_memory);
        let scratch = copy.as_ref().unwrap_or(&self.scratch);
        scratch.restore(bytes);
        Client::open(&scratch.path, &options(MIB)).unwrap()
    }

    /// Reads every name, and gives the ledger of a store that has lost what could not be read.
    fn survey(&self, client: &Client, ledger: &mut Ledger) {
        for name in self.mix.names() {
            let found = client.read(name).unwrap_or_else(|error| {
                assert_eq!(error.kind(), ErrorKind::EntryCorrupt, "{error}");
                None
            });
            assert!(found.is_none() || ledger.allows(name, found), "{name:?} is {found:?}");
        }
        self.mix.names().for_each(|name| ledger.attempt(Op::Delete(name)));
    }

    /// Gives what `verify` said, and how many entries were lost.
    fn repair(&self, bytes: &[u8], as_copy: bool) -> (VerifyReport, usize) {
        let mut ledger = self.ledger.clone();
        // A reader may start the repair, and leave nothing to report.
        self.survey(&self.open(bytes, as_copy), &mut ledger);
        let client = self.open(bytes, as_copy);
        let report = client.store().verify(|_, _| {}).unwrap();
        let left = Self::count(&self.mix, &client);
        assert_eq!(client.store().usage().entries, left as u64);
        ledger.audit(&client);
        (report, self.entries - left)
    }

    /// Nobody verifies: writes and deletes have to work, and heal their keys for good.
    fn carry_on(&self, bytes: &[u8], seed: u64) {
        let (client, mut ledger) = (self.open(bytes, false), self.ledger.clone());
        ledger.run(&client, self.mix.ops(seed).filter(|op| !matches!(op, Op::Read(_))).take(2500));
        self.survey(&client, &mut ledger);
        client.store().verify(|_, _| {}).unwrap();
        ledger.audit(&client);
    }
}

fn regions(client: &Client, mix: &Mix) -> Vec<Region> {
    let store = client.store();
    let segments = (0..store.segments()).map(Segment).filter(|segment| !segment.is_fixed());
    let with_role = |wanted: fn(Role) -> bool| {
        segments.clone().filter(move |&segment| wanted(store.label(segment).role()))
    };
    let logs = with_role(|role| matches!(role, Role::Log(_)));
    let (namespaces, entries): (Vec<_>, Vec<_>) = logs
        .clone()
        .flat_map(|segment| store.scan_all(segment))
        .partition(|record| record.form().space() == crate::store::Space::Namespace);
    let whole = |segment: Segment| segment.start()..segment.end();
    let word = |at: usize| at..at + 8;
    let column = |column| segments.clone().map(move |segment| word(segment.field(column)));
    let columns = [Column::Live, Column::Links, Column::Lead, Column::RipeAt, Column::Directory];
    let slots = with_role(|role| role == Role::Index)
        .flat_map(|shard| (0..SLOTS).map(move |index| shard.start() + index * 8));
    let (empty, used): (Vec<_>, Vec<_>) = slots.partition(|&at| client.word(at) == Slot::EMPTY.0);
    // The last byte of a slot has the bits that count its uses.
    let slots = |slots: Vec<usize>| slots.into_iter().map(|at| at..at + 7).collect();
    let bodies =
        entries.iter().filter(|record| record.overhang() == 0 && !record.form().has_chain());
    let bodies = bodies.map(|record| {
        record.at + record.form().head_len()
            ..record.at + record.form().head_len() + record.form().body_len()
    });
    let namespace = mix.keys.len();
    // A segment may hold the records of both namespaces.
    let segment = logs.clone().map(|log| store.scan(log).count()).max().unwrap() + 2 * namespace;
    let region = |name, ranges, cost, reported| Region { name, ranges, cost, reported };
    vec![
        region("superblocks", vec![0..56, 12_288..12_344], 0, true),
        region(
            "control words",
            vec![control::CHECKED..control::BOOT, control::EVICTION..control::JOURNAL],
            0,
            true,
        ),
        region(
            "the lock and the stamp",
            vec![control::START..control::CHECKED, control::BOOT..control::EVICTION],
            0,
            false,
        ),
        region("labels", column(Column::Label).collect(), segment, false),
        region("other columns", columns.into_iter().flat_map(column).collect(), 0, false),
        region(
            "live counts",
            logs.clone().map(|log| log.field(Column::Live)).map(word).collect(),
            0,
            true,
        ),
        region("used slots", slots(used), 0, true),
        region("empty slots", slots(empty), 0, true),
        region(
            "heads",
            entries.iter().map(|record| record.at..record.at + record.form().head_len()).collect(),
            1,
            true,
        ),
        region("keys and values", bodies.collect(), 1, true),
        region(
            "namespaces",
            namespaces
                .iter()
                .map(|record| record.at..record.at + record.form().head_len() + 1)
                .collect(),
            namespace,
            true,
        ),
        region("chains", with_role(|role| role == Role::Chain).map(whole).collect(), 1, false),
        region("logs", logs.map(whole).collect(), namespace, false),
    ]
}

#[test]
fn a_flipped_bit_costs_what_it_describes_and_is_reported() {
    isolated(|| {
        let (victim, mut random) = (Victim::new(), random());
        for Region { name, ranges, cost, reported } in &victim.regions {
            for round in 0..scale(24, 1500) {
                let at = random.usize(ranges[random.clone().usize(..ranges.len())].clone());
                let (mut bytes, bit) = (victim.bytes.clone(), random.u8(..8));
                bytes[at] ^= 1 << bit;
                eprintln!("{name}: bit {bit} of byte {at}");
                let (report, lost) = victim.repair(&bytes, false);
                assert!(lost <= *cost, "{lost} entries were lost");
                assert!(!report.is_clean() || (!reported && lost == 0), "{lost} lost, {report:?}");
                match round % 4 {
                    0 => assert!(victim.repair(&bytes, true).1 <= *cost),
                    1 => victim.carry_on(&bytes, random.u64(..)),
                    _ => {}
                }
            }
        }
    });
}

#[test]
fn a_zeroed_or_scrambled_page_gives_no_wrong_value() {
    isolated(|| {
        let (victim, mut random) = (Victim::new(), random());
        let fixed = 2 * SEGMENT / PAGE;
        let others = random.choose_multiple(fixed..victim.bytes.len() / PAGE, scale(30, 1000));
        for (page, scrambled) in
            (0..fixed).chain(others).flat_map(|page| [(page, false), (page, true)])
        {
            eprintln!("page {page}, scrambled {scrambled}");
            let mut bytes = victim.bytes.clone();
            bytes[page * PAGE..][..PAGE].fill_with(|| if scrambled { random.u8(..) } else { 0 });
            let (report, lost) = victim.repair(&bytes, false);
            assert!(lost == 0 || !report.is_clean(), "{lost} entries were lost unreported");
            let has_labels = page == Segment(2).field(Column::Label) / PAGE;
            assert!(has_labels || lost < PAGE / 32 + 2 * victim.mix.keys.len());
            assert!(lost == 0 || has_labels || page >= fixed);
            victim.carry_on(&bytes, random.u64(..));
        }
    });
}

#[test]
fn a_truncated_store_keeps_what_is_left() {
    isolated(|| {
        let (victim, mut random) = (Victim::new(), random());
        let len = victim.bytes.len();
        let edges =
            [56, 57, PAGE, control::END, 12_344, SEGMENT, 2 * SEGMENT - 1, 2 * SEGMENT, len - 1];
        let anywhere: Vec<usize> = (0..scale(20, 1000)).map(|_| random.usize(56..len)).collect();
        for cut in edges.into_iter().chain(anywhere) {
            eprintln!("cut at {cut}");
            let (report, lost) = victim.repair(&victim.bytes[..cut], false);
            assert!(lost == 0 || !report.is_clean(), "{lost} entries were lost unreported");
            assert!(cut < len * 3 / 4 || lost < victim.entries);
            victim.carry_on(&victim.bytes[..cut], random.u64(..));
        }
    });
}

#[test]
fn a_file_without_a_superblock_is_refused_and_left_untouched() {
    isolated(|| {
        let victim = Victim::new();
        let mut headless = victim.bytes.clone();
        headless[..SEGMENT].fill(0);
        for bytes in [&headless, &victim.bytes[..55], &victim.bytes[..1], &[0; PAGE]] {
            victim.scratch.restore(bytes);
            let refusal = Client::open(&victim.scratch.path, &options(MIB)).err().unwrap();
            assert_eq!(refusal.kind(), ErrorKind::InvalidData);
            assert!(victim.scratch.bytes() == bytes);
        }
    });
}

#[test]
fn a_copy_taken_during_writes_gives_no_wrong_value() {
    isolated(|| {
        let (mix, mut random) = (Mix::fitting(), random());
        let (scratch, mut ledger) = (Scratch::in_memory(), Ledger::new(&mix));
        for round in 0..scale(40, 2000) {
            let client = Client::open(&scratch.path, &options(MIB)).unwrap();
            let (file, copy) =
                (std::fs::File::open(&scratch.path).unwrap(), Rc::new(RefCell::new(Vec::new())));
            let (mut pace, stores_per_page, copied) =
                (random.fork(), random.u32(1..300), copy.clone());
            let copy_a_page = Rc::new(move || {
                let mut page = [0; PAGE];
                let len = file.read_at(&mut page, copied.borrow().len() as u64).unwrap();
                copied.borrow_mut().extend(&page[..len]);
                len != 0
            });
            let (mut possible, ops) = (ledger.clone(), mix.ops(random.u64(..)).take(600));
            let (copier, ops) = (copy_a_page.clone(), ops.collect::<Vec<_>>());
            let hook = move |_| {
                if pace.u32(..stores_per_page) == 0 {
                    copier();
                }
                Ok(())
            };
            inject(hook, || ledger.run(&client, ops.iter().copied()));
            while copy_a_page() {}
            drop(client);
            ops.iter().for_each(|&op| possible.attempt(op));
            // Reclamation may have moved any entry to a part that was already copied.
            mix.names().for_each(|name| possible.attempt(Op::Delete(name)));

            // Copied back over the original, it has that file's stamp.
            let (original, elsewhere) = (scratch.bytes(), Scratch::in_memory());
            let place = if round % 2 == 0 { &elsewhere } else { &scratch };
            place.restore(&copy.borrow());
            let client = Client::open(&place.path, &options(MIB)).unwrap();
            for name in mix.names() {
                assert!(possible.allows(name, client.read(name).unwrap_or(None)));
            }
            client.store().verify(|_, _| {}).unwrap();
            possible.audit(&client);
            drop(client);
            scratch.restore(&original);
        }
    });
}
