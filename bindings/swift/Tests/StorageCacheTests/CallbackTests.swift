import Foundation
import StorageCache
import XCTest

private final class DictionaryStorage: BlobStorage {
  let blobs = Locked([Data: Data]())
  let fault = Locked<(any Error)?>(nil)

  func get(_ key: Data) throws -> Data? {
    if let fault = fault.value { throw fault }
    return blobs.value[key]
  }
  func set(_ key: Data, to blob: Data) { blobs.update { $0[key] = blob } }
  func remove(_ key: Data) { blobs.update { $0[key] = nil } }
  func keys(prefix: Data) -> [Data] { blobs.value.keys.filter { $0.starts(with: prefix) } }
}

final class CallbackTests: CacheTestCase {
  func testEvents() throws {
    let events = Locked([String]())
    let cache = try open {
      $0.namespace = "ns"
      $0.onEvent = { event in
        let key = String(decoding: event.key, as: UTF8.self)
        events.update { $0.append("\(event.kind) \(event.namespace):\(key)") }
      }
    }
    try cache.setMany([("a", "", .seconds(1)), ("b", "", .never)])
    advance(seconds: 1)
    _ = try cache.getMany(["a", "b"])
    try cache.remove("b")
    try cache.clear()
    XCTAssertEqual(
      events.value,
      ["set ns:a", "set ns:b", "expire ns:a", "miss ns:a", "hit ns:b", "remove ns:b", "clear ns:"])
  }

  func testHostStorage() throws {
    let storage = DictionaryStorage()
    let cache = try Cache(storage: storage, options: .init(namespace: "ns"))
    try cache.set("key", to: "value")
    XCTAssertEqual(storage.blobs.value[data("ns:key")]?.dropFirst(32), data("value"))
    XCTAssertEqual(try cache.getMany(["key", "absent"]), [data("value"), nil])
    XCTAssertEqual(try cache.keys(), [data("key")])
    assertThrows(.unsupported, try cache.take("key"))
    try cache.clear()
    XCTAssertEqual(storage.blobs.value, [:])
    storage.fault.update { $0 = Broken() }
    assertThrows(.commandFailed, try cache.get("key"))
    storage.fault.update { $0 = CacheError(.unavailable, "down") }
    assertThrows(.unavailable, try cache.get("key"))
  }

  func testCallbacksAreReleasedWithTheLastHandle() throws {
    weak var held: DictionaryStorage?
    func openOverStorage(namespace: String) throws -> Cache {
      let storage = DictionaryStorage()
      held = storage
      var options = Cache.Options(namespace: namespace)
      options.onEvent = { _ in withExtendedLifetime(storage) {} }
      options.clock = { withExtendedLifetime(storage) { Date() } }
      return try Cache(storage: storage, options: options)
    }
    try withExtendedLifetime(openOverStorage(namespace: "a").namespace("b")) {
      XCTAssertNotNil(held)
    }
    XCTAssertNil(held)
    for refused in ["\0", String(repeating: "n", count: 256)] {
      XCTAssertThrowsError(try openOverStorage(namespace: refused))
      XCTAssertNil(held)
    }
  }
}
