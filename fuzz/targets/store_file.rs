#![no_main]

use std::sync::LazyLock;
use storagecache::fuzzing::StoreFile;

static FILE: LazyLock<StoreFile> = LazyLock::new(|| {
    StoreFile::new(std::env::temp_dir().join(format!("storagecache-fuzz-{}", std::process::id())))
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| FILE.check(input));
