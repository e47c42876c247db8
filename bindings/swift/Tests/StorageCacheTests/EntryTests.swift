import Foundation
import StorageCache
import XCTest

final class EntryTests: CacheTestCase {
  func testEntriesOutliveTheirHandle() throws {
    let entries = [
      Data(): data("no key"), data("empty"): Data(), Data([0, 255]): Data([255, 0]),
      data("large"): Data(repeating: 7, count: 1 << 20),
    ]
    for (key, value) in entries {
      try open { $0.fileMode = 0o640 }.set(key, to: value, ttl: .seconds(60))
    }
    for (key, value) in entries {
      let read = try open { $0.mustExist = true }.get(key)
      XCTAssertTrue(try open().remove(key))
      XCTAssertEqual(read, value)
      XCTAssertNil(try open().get(key))
    }
    let attributes = try FileManager.default.attributesOfItem(atPath: file.path)
    XCTAssertEqual(attributes[.posixPermissions] as? Int, 0o640)
  }

  func testEveryKindOfBytesNamesTheSameKey() throws {
    let cache = try open()
    try cache.set("é", to: "value")
    var grown = try XCTUnwrap(cache.get([0xC3, 0xA9] as [UInt8]))
    grown.append(33)
    XCTAssertEqual(grown, data("value!"))
    XCTAssertEqual(try cache.get("-é".dropFirst()), data("value"))
    XCTAssertEqual(try cache.withValue(data("-é").dropFirst()) { Data($0) }, data("value"))
  }

  func testTTLsRoundUpAndSaturate() throws {
    let cache = try open { $0.defaultTTL = .seconds(5) }
    let cases: [(TTL, Duration?)] = [
      (TTL(.nanoseconds(1)), .milliseconds(1)), (TTL(.microseconds(1001)), .milliseconds(2)),
      (TTL(.seconds(2)), .seconds(2)), (.seconds(1e-9), .milliseconds(1)),
      (.default, .seconds(5)), (.never, nil),
    ]
    for (ttl, remaining) in cases {
      try cache.set("key", to: "", ttl: ttl)
      XCTAssertEqual(try XCTUnwrap(cache.info("key")).remaining, remaining)
    }
    for huge in [TTL.seconds(Int.max), .seconds(Double.infinity), TTL(.seconds(Int64.max))] {
      XCTAssertEqual(huge, .milliseconds(Int64.max))
    }
    for bad in [TTL(.nanoseconds(-1)), .milliseconds(Int.min), .seconds(Int.min), .seconds(.nan)] {
      assertThrows(.invalidTTL, try cache.set("key", to: "", ttl: bad))
    }
    try cache.set("key", to: "", ttl: .milliseconds(1))
    advance(seconds: 0.001)
    XCTAssertNil(try cache.get("key"), "expired")
    XCTAssertNil(try cache.get("key"), "gone")
  }

  func testReadingIntoABuffer() throws {
    let cache = try open()
    var buffer = [UInt8](repeating: 0, count: 3)
    try cache.setMany([("short", "ab", .never), ("long", "abcd", .never)])
    XCTAssertEqual(try cache.get("short", into: &buffer), 2)
    XCTAssertEqual(Data(buffer[..<2]), data("ab"))
    XCTAssertNil(try cache.get("absent", into: &buffer))
    XCTAssertThrowsError(try cache.get("long", into: &buffer)) {
      XCTAssertEqual(($0 as? CacheError)?.neededCapacity, 4)
    }
  }

  func testAtomicOperations() throws {
    let cache = try open { $0.requiresJSON = true }
    XCTAssertFalse(try cache.replace("key", with: "1"))
    XCTAssertTrue(try cache.add("key", value: "2"))
    XCTAssertFalse(try cache.add("key", value: "3"))
    XCTAssertTrue(try cache.replace("key", with: "-58"))
    DispatchQueue.concurrentPerform(iterations: 100) { _ in _ = try? cache.increment("key") }
    XCTAssertTrue(try cache.touch("key", ttl: .seconds(60)))
    let info = try XCTUnwrap(cache.info("key"))
    XCTAssertEqual([info.createdAt, info.expiresAt], [now.value, now.value + 60])
    XCTAssertEqual(info.size, 2)
    XCTAssertTrue(info.isJSON)
    XCTAssertEqual(try cache.take("key"), data("42"))
    XCTAssertFalse(try cache.contains("key"))
    XCTAssertNil(try cache.info("key"))
  }

  func testNamespacesAndKeys() throws {
    let users = try open { $0.namespace = "users" }
    let posts = try users.namespace("posts")
    try users.setMany(["", "a1", "a2"].map { ($0, "", .never) })
    try posts.set("a3", to: "")
    XCTAssertEqual(Set(try users.keys(prefix: "a")), [data("a1"), data("a2")])
    var visits = 0
    try users.forEachKey { _ in
      visits += 1
      return false
    }
    XCTAssertEqual(visits, 1)
    XCTAssertThrowsError(try users.forEachKey { _ in throw Broken() }) { XCTAssert($0 is Broken) }
    try posts.clear(namespace: "users")
    XCTAssertEqual(try users.keys() + posts.keys(), [data("a3")])
    try posts.clear()
    XCTAssertEqual(try posts.keys(), [])
  }

  func testBatches() throws {
    let cache = try open()
    let items: [(String, String, TTL)] = [
      ("a", "1", .never), ("b", "2", .seconds(-1)), ("", "", .never),
    ]
    XCTAssertThrowsError(try cache.setMany(items)) {
      XCTAssertEqual(($0 as? BatchError<Bool>)?.failed, [1: .invalidTTL])
    }
    XCTAssertEqual(try cache.getMany(["a", "b", ""]), [data("1"), nil, Data()])
    XCTAssertThrowsError(try cache.getMany([String(repeating: "k", count: 1 << 16), "a"])) {
      XCTAssertEqual(($0 as? BatchError<Data?>)?.first.code, .tooLarge)
      XCTAssertEqual(($0 as? BatchError<Data?>)?.outcomes, [nil, data("1")])
    }
    XCTAssertEqual(try cache.removeMany(["a", "b"]), [true, false])
    XCTAssertEqual(try cache.getMany([String]()), [])
  }

  func testRawAndTypedEntries() throws {
    let cache = try open()
    let typed = cache.typedEntries
    try cache.rawEntries.set("key", to: "raw")
    try typed.set("key", data: data("typed"), ttlSeconds: 1)
    try typed.set("string", string: "é", ttlSeconds: 1)
    try typed.set("int", int64: .min, ttlSeconds: 1)
    try typed.set("double", double: -1.5, ttlSeconds: 1)
    try typed.set("none", optionalData: nil, ttlSeconds: 1)
    try typed.set("some", optionalData: Data(), ttlSeconds: 1)
    XCTAssertNil(try cache.get("key"))
    XCTAssertEqual(try typed.data("key"), data("typed"))
    XCTAssertEqual(try typed.string("string"), "é")
    XCTAssertEqual(try typed.int64("int"), .min)
    XCTAssertEqual(try typed.double("double"), -1.5)
    XCTAssertEqual(try typed.optionalData("none"), .some(nil))
    XCTAssertEqual(try typed.optionalData("some"), Data())
    XCTAssertTrue(try typed.remove("some"))
    advance(seconds: 1)
    XCTAssertEqual(try typed.optionalData("none"), .none)
    XCTAssertEqual(try cache.rawEntries.get("key"), data("raw"))
    XCTAssertTrue(try cache.rawEntries.remove("key"))
  }

  func testStatsAndMaintenance() throws {
    let cache = try open { ($0.maxBytes, $0.evicts) = (1 << 20, false) }
    try cache.setMany([("stays", "", .never), ("goes", "", .seconds(1))])
    advance(seconds: 1)
    _ = try cache.getMany(["stays", "stays", "stays", "goes", "absent"])
    try cache.compact()
    try cache.sync()
    XCTAssertEqual(try cache.verify().entries, 1)
    let stats = try cache.stats()
    XCTAssertEqual([stats.hits, stats.misses, stats.expirations], [3, 2, 1])
    XCTAssertEqual(stats.maxBytes, 1 << 20)
    assertThrows(.full, try (0..<999).map { try cache.set("\($0)", to: Data(count: 4096)) })
  }

  func testRedis() throws {
    guard let url = ProcessInfo.processInfo.environment["SC_TEST_REDIS"] else {
      throw XCTSkip("scripts/test-swift starts a Redis for this")
    }
    var options = Cache.Options(namespace: "ns")
    (options.keyPrefix, options.base64) = ("swift:", true)
    let cache = try Cache(url, options: options)
    try cache.set("a", to: "one")
    XCTAssertEqual(try cache.getMany(["a", "b"]), [data("one"), nil])
    XCTAssertNil(try XCTUnwrap(cache.info("a")).createdAt)
    XCTAssertEqual(try Cache(url).get("swift:ns:a"), data("b25l"))
  }

  func testErrorsNameTheirCause() throws {
    assertThrows(.invalidArgument, try Cache(""))
    assertThrows(.invalidArgument, try Cache(file.path + "\0more"))
    assertThrows(.invalidArgument, try open { $0.timeout = .nanoseconds(-1) })
    assertThrows(.io, try open { $0.mustExist = true })
    assertThrows(.invalidArgument, try Cache("memory:").namespace("a\0b"))
    do {
      try open { $0.requiresJSON = true }.set("the key", to: "{")
      XCTFail("it is not JSON")
    } catch let error as CacheError {
      XCTAssertEqual("\(error.code)", "INVALID_DATA")
      XCTAssertTrue(error.localizedDescription.contains("the key"))
    }
  }

  func testCodableValues() throws {
    struct User: Codable, Equatable { let name: String }
    let users = TypedCache<User>(try open())
    XCTAssertTrue(try users.add("1", value: User(name: "a")))
    XCTAssertTrue(try users.replace("1", with: User(name: "b")))
    XCTAssertEqual(try users.cache.get("1"), data(#"{"name":"b"}"#))
    XCTAssertThrowsError(try TypedCache<Int>(users.cache).get("1")) {
      XCTAssert($0 is DecodingError)
    }
    XCTAssertEqual(try users.take("1"), User(name: "b"))
    XCTAssertEqual(try users.wrap("1") { User(name: "c") }, User(name: "c"))
    XCTAssertEqual(try users.get("1"), User(name: "c"))
  }
}
