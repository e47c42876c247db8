//! Compiles and runs the C tests of ctests/ against the shared library.

mod support;

use support::c_program::CProgram;

#[test]
fn a_file_conforms() {
    CProgram::conformance("ctests/openers/file.c").run();
}

#[test]
fn memory_conforms() {
    CProgram::conformance("ctests/openers/memory.c").run();
}

#[test]
fn host_storage_conforms() {
    CProgram::conformance("ctests/openers/host_storage.c").run();
}

#[test]
fn the_header_is_c99_and_cxx11() {
    CProgram::new("ctests/dialects/c99.c").flags(["-std=c99", "-pedantic"]).run();
    CProgram::new("ctests/dialects/cxx11.cpp").flags(["-std=c++11", "-pedantic"]).run();
}

#[test]
fn abi_entry_header() {
    CProgram::test("ctests/abi/entry_header.c").run();
}

#[test]
fn abi_host_storage() {
    CProgram::test("ctests/abi/host_storage.c").run();
}

#[test]
fn abi_nulls() {
    CProgram::test("ctests/abi/nulls.c").run();
}

#[test]
fn abi_options() {
    CProgram::test("ctests/abi/options.c").run();
}

#[test]
fn abi_statuses() {
    CProgram::test("ctests/abi/statuses.c").run();
}

#[test]
fn store_files() {
    CProgram::test("ctests/store/files.c").run();
}

#[test]
fn store_key_spaces() {
    CProgram::test("ctests/store/key_spaces.c").run();
}

#[test]
fn store_listing() {
    CProgram::test("ctests/store/listing.c").run();
}

#[test]
fn store_processes() {
    CProgram::test("ctests/store/processes.c").run();
}
