//! simd-r-drive-extensions behind a few C functions, for the benchmark.

use simd_r_drive::DataStore;
use simd_r_drive::traits::DataStoreWriter;
use simd_r_drive::utils::NamespaceHasher;
use simd_r_drive_extensions::StorageCacheExt;
use std::ffi::{CStr, c_char};
use std::hint::black_box;
use std::path::Path;

type Key = [u8; 24];

struct Store {
    store: DataStore,
    /// The extension has no delete, so its keys are derived as it derives them.
    ttl_keys: NamespaceHasher,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn srd_open(path: *const c_char) -> Box<Store> {
    // SAFETY: the benchmark passes a C string.
    let path = unsafe { CStr::from_ptr(path) }.to_string_lossy();
    let store = DataStore::open(Path::new(&*path)).expect("simd-r-drive opens");
    Box::new(Store { store, ttl_keys: NamespaceHasher::new(b"\xF7ttl\xFD") })
}

#[unsafe(no_mangle)]
extern "C" fn srd_close(_store: Box<Store>) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn srd_write(
    store: &Store,
    key: &Key,
    value: *mut u8,
    len: usize,
    ttl_secs: u64,
) -> bool {
    // SAFETY: the benchmark passes `len` readable bytes. The extension takes only sized values, so
    // they are lent to it as a vector that is never changed or dropped, sparing it a copy.
    let value = std::mem::ManuallyDrop::new(unsafe { Vec::from_raw_parts(value, len, len) });
    store.store.write_with_ttl(key, &*value, ttl_secs).is_ok()
}

#[unsafe(no_mangle)]
extern "C" fn srd_read(store: &Store, key: &Key) -> bool {
    matches!(black_box(store.store.read_with_ttl::<Vec<u8>>(key)), Ok(Some(_)))
}

#[unsafe(no_mangle)]
extern "C" fn srd_delete(store: &Store, key: &Key) -> bool {
    store.store.delete(&store.ttl_keys.namespace(key)).is_ok()
}
