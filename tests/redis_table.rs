//! The Redis callback table, which works without the built-in client.

mod support;

#[test]
fn a_callback_that_misbehaves_gets_an_error() {
    support::c_program::CProgram::new("ctests/redis/table.c").run();
}
