import CStorageCache
import Foundation

extension Cache {
  /// The key's value, or nil if it has no live entry.
  @inlinable
  public func get(_ key: some CacheBytes) throws -> Data? {
    try fetch(key) { sc_read_ttl($0, $1, $2, $3) }
  }

  /// Copies the key's value to the start of `buffer` and gives its length, without allocating.
  @inlinable
  public func get(_ key: some CacheBytes, into buffer: UnsafeMutableRawBufferPointer) throws -> Int?
  {
    var length = 0
    let found = try call(key) {
      let status = sc_read_into($0, $1, $2, buffer.baseAddress, buffer.count, &length)
      guard status >= 0 else { throw CacheError(last: status, valueLength: length) }
      return status
    }
    return found ? length : nil
  }

  /// Copies the key's value over the start of `buffer`, which keeps its count, and gives its length.
  @inlinable
  public func get(_ key: some CacheBytes, into buffer: inout [UInt8]) throws -> Int? {
    try buffer.withUnsafeMutableBytes { try get(key, into: $0) }
  }

  /// Lends the key's value to `body`, which spares the making of a `Data`.
  @inlinable
  public func withValue<R>(
    _ key: some CacheBytes, _ body: (UnsafeRawBufferPointer) throws -> R
  ) throws -> R? {
    var value = sc_value()
    guard try call(key, { sc_read_ttl($0, $1, $2, &value) }) else { return nil }
    defer { sc_value_release(&value) }
    return try body(UnsafeRawBufferPointer(start: value.data, count: value.len))
  }

  /// Stores a copy of `value`, replacing what was there.
  @inlinable
  public func set(_ key: some CacheBytes, to value: some CacheBytes, ttl: TTL = .default) throws {
    try call(key, value, ttl.milliseconds) { sc_write_ttl($0, $1, $2, $3, $4, $5) }
  }

  /// Removes the key, and says whether a live entry went.
  @inlinable
  @discardableResult
  public func remove(_ key: some CacheBytes) throws -> Bool {
    try call(key) { sc_delete($0, $1, $2) }
  }

  /// Whether the key has a live entry. The value is not read.
  @inlinable
  public func contains(_ key: some CacheBytes) throws -> Bool {
    try call(key) { sc_has($0, $1, $2) }
  }

  /// Writes only if the key has no live entry, atomically across processes.
  @inlinable
  public func add(_ key: some CacheBytes, value: some CacheBytes, ttl: TTL = .default) throws
    -> Bool
  {
    try call(key, value, ttl.milliseconds) { sc_add($0, $1, $2, $3, $4, $5) }
  }

  /// Writes only if the key has a live entry, atomically across processes.
  @inlinable
  public func replace(_ key: some CacheBytes, with value: some CacheBytes, ttl: TTL = .default)
    throws -> Bool
  {
    try call(key, value, ttl.milliseconds) { sc_replace($0, $1, $2, $3, $4, $5) }
  }

  /// Gives a live entry a new TTL, counted from now, and says whether there was one.
  @inlinable
  @discardableResult
  public func touch(_ key: some CacheBytes, ttl: TTL = .default) throws -> Bool {
    try call(key) { sc_touch($0, $1, $2, ttl.milliseconds) }
  }

  /// Reads and removes. Of any number of callers, one gets the value.
  @inlinable
  public func take(_ key: some CacheBytes) throws -> Data? {
    try fetch(key) { sc_take($0, $1, $2, $3) }
  }

  /// Adds to a counter kept as decimal text, atomically across processes, and gives the sum.
  /// An absent counter starts from 0 and gets `ttl`; a live one keeps its expiry.
  @inlinable
  @discardableResult
  public func increment(_ key: some CacheBytes, by delta: Int64 = 1, ttl: TTL = .default) throws
    -> Int64
  {
    var sum: Int64 = 0
    try call(key) { sc_incr($0, $1, $2, delta, ttl.milliseconds, &sum) }
    return sum
  }
}
