//! A store in a temporary directory, on a clock that only the test moves.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use storagecache::{Cache, Clock, Options};
use tempfile::TempDir;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
/// Where the clock starts, here and in the C tests.
pub const START_MS: u64 = 1_700_000_000_000;

pub struct Sandbox {
    pub path: PathBuf,
    directory: TempDir,
    now_ms: Arc<AtomicU64>,
}

impl Sandbox {
    pub fn new() -> Self {
        let directory = TempDir::new().expect("a temporary directory");
        let path = directory.path().join("store.sc");
        Self { path, directory, now_ms: Arc::new(START_MS.into()) }
    }

    pub fn now_ms(&self) -> u64 {
        self.now_ms.load(Relaxed)
    }

    pub fn pass_time(&self, millis: u64) {
        self.now_ms.fetch_add(millis, Relaxed);
    }

    /// Default options, but for the clock.
    pub fn options(&self) -> Options {
        let now_ms = self.now_ms.clone();
        Options { clock: Clock::new(move || now_ms.load(Relaxed)), ..Options::default() }
    }

    pub fn open(&self) -> Cache {
        self.try_open(None, None).expect("the store opens")
    }

    pub fn open_capped(&self, cap: u64) -> Cache {
        self.try_open(Some(cap), None).expect("the store opens")
    }

    pub fn try_open(
        &self,
        max_bytes: Option<u64>,
        eviction: Option<bool>,
    ) -> storagecache::Result<Cache> {
        Cache::open(&self.path, &Options { max_bytes, eviction, ..self.options() })
    }

    /// Opens a copy of the file, which has to rebuild its index from the log.
    pub fn open_copy(&self) -> Cache {
        let copy = self.directory.path().join("copy.sc");
        std::fs::copy(&self.path, &copy).expect("a copy");
        let cache = Cache::open(&copy, &self.options()).expect("the copy opens");
        std::fs::remove_file(copy).expect("the copy goes");
        cache
    }

    /// What the file takes on the disk.
    pub fn allocated(&self) -> u64 {
        self.path.metadata().expect("the store exists").blocks() * 512
    }
}
