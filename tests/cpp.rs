//! The C++ wrapper, under the warnings that its users may turn on.

mod support;

use support::c_program::CProgram;

const WARNINGS: [&str; 5] =
    ["-Wpedantic", "-Wconversion", "-Wsign-conversion", "-Wshadow", "-Wold-style-cast"];

#[test]
fn entries() {
    CProgram::new("ctests/cpp/entries.cpp").flags(WARNINGS).run();
}

#[test]
fn callbacks() {
    CProgram::new("ctests/cpp/callbacks.cpp").flags(WARNINGS).run();
}
