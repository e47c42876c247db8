//! Link settings for the shared library.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Thread-local destructors and the fork handler must outlive a `dlclose`.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
}
