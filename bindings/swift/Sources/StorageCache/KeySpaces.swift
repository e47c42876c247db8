import CStorageCache
import Foundation

extension Cache {
  /// The embedded store's raw key space.
  public var rawEntries: RawEntries { RawEntries(cache: self) }

  /// The embedded store's typed key space.
  public var typedEntries: TypedEntries { TypedEntries(cache: self) }
}

/// Opaque bytes that ignore namespaces and never expire. Neither eviction nor `clear` removes them.
public struct RawEntries: Sendable {
  let cache: Cache

  public func get(_ key: some CacheBytes) throws -> Data? { try cache.fetch(key, sc_raw_read) }

  public func set(_ key: some CacheBytes, to value: some CacheBytes) throws {
    try cache.call(key, value, ()) { cache, key, keyLength, value, length, _ in
      sc_raw_write(cache, key, keyLength, value, length)
    }
  }

  @discardableResult
  public func remove(_ key: some CacheBytes) throws -> Bool { try cache.call(key, sc_raw_delete) }
}

/// Entries that Rust reads with `read_with_ttl`. They ignore namespaces. Their TTL is in whole
/// seconds, and 0 expires at once. To cache Swift's own types, use ``TypedCache`` instead.
public struct TypedEntries: Sendable {
  let cache: Cache

  /// Stores a `Vec<u8>`.
  public func set(_ key: some CacheBytes, data: Data, ttlSeconds: UInt64) throws {
    try cache.call(key, data, ttlSeconds, sc_typed_write_bytes)
  }

  public func data(_ key: some CacheBytes) throws -> Data? {
    try cache.fetch(key, sc_typed_read_bytes)
  }

  /// Stores an `Option<Vec<u8>>`.
  public func set(_ key: some CacheBytes, optionalData: Data?, ttlSeconds: UInt64) throws {
    try cache.call(key, optionalData ?? Data(), ttlSeconds) {
      // NULL means `None`, so empty data needs some other address.
      let start = optionalData == nil ? nil : $3 ?? UnsafeRawPointer($0)
      return sc_typed_write_optional_bytes($0, $1, $2, start, $4, $5)
    }
  }

  /// A cached `None` is `.some(nil)`.
  public func optionalData(_ key: some CacheBytes) throws -> Data?? {
    var value = sc_value()
    guard try cache.call(key, { sc_typed_read_optional_bytes($0, $1, $2, &value) }) else {
      return nil
    }
    return .some(value.data == nil ? nil : Data(consuming: &value))
  }

  /// Stores a `String`.
  public func set(_ key: some CacheBytes, string: String, ttlSeconds: UInt64) throws {
    try cache.call(key, string, ttlSeconds) {
      sc_typed_write_string($0, $1, $2, $3?.assumingMemoryBound(to: CChar.self), $4, $5)
    }
  }

  public func string(_ key: some CacheBytes) throws -> String? {
    try cache.fetch(key, sc_typed_read_string).map { String(decoding: $0, as: UTF8.self) }
  }

  /// Stores an `i64`.
  public func set(_ key: some CacheBytes, int64: Int64, ttlSeconds: UInt64) throws {
    try cache.call(key) { sc_typed_write_i64($0, $1, $2, int64, ttlSeconds) }
  }

  public func int64(_ key: some CacheBytes) throws -> Int64? {
    var value: Int64 = 0
    return try cache.call(key) { sc_typed_read_i64($0, $1, $2, &value) } ? value : nil
  }

  /// Stores an `f64`.
  public func set(_ key: some CacheBytes, double: Double, ttlSeconds: UInt64) throws {
    try cache.call(key) { sc_typed_write_f64($0, $1, $2, double, ttlSeconds) }
  }

  public func double(_ key: some CacheBytes) throws -> Double? {
    var value = 0.0
    return try cache.call(key) { sc_typed_read_f64($0, $1, $2, &value) } ? value : nil
  }

  @discardableResult
  public func remove(_ key: some CacheBytes) throws -> Bool { try cache.call(key, sc_typed_delete) }
}
