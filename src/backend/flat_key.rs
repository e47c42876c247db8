//! How a namespace is spelled in a flat key space: Redis's, or a host's.

/// `namespace:`, or nothing without a namespace.
///
/// Encoding `%` and `:` keeps namespaces apart; encoding braces keeps one namespace from landing
/// on a single slot of a Redis cluster.
pub fn namespace_prefix(namespace: &[u8]) -> Vec<u8> {
    let mut prefix = Vec::with_capacity(namespace.len() + 1);
    for &byte in namespace {
        match byte {
            b'%' | b':' | b'{' | b'}' => prefix.extend(format!("%{byte:02X}").bytes()),
            _ => prefix.push(byte),
        }
    }
    if !namespace.is_empty() {
        prefix.push(b':');
    }
    prefix
}
