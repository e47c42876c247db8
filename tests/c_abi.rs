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
