import Foundation
import StorageCache
import XCTest

final class Locked<Value>: @unchecked Sendable {
  private let lock = NSLock()
  private var stored: Value

  init(_ value: Value) { stored = value }

  var value: Value { update { $0 } }

  func update<R>(_ change: (inout Value) -> R) -> R { lock.withLock { change(&stored) } }
}

struct Broken: Error {}

func data(_ text: String) -> Data { Data(text.utf8) }

func assertThrows<R>(
  _ code: CacheError.Code, _ call: @autoclosure () throws -> R, file: StaticString = #filePath,
  line: UInt = #line
) {
  XCTAssertThrowsError(try call(), file: file, line: line) {
    XCTAssertTrue(code ~= $0, "got \($0)", file: file, line: line)
  }
}

/// Gives each test a store of its own, and a clock that only the test moves.
class CacheTestCase: XCTestCase {
  let file = FileManager.default.temporaryDirectory.appendingPathComponent("\(UUID()) é.cache")
  let now = Locked(Date(timeIntervalSince1970: 1_800_000_000))

  override func tearDown() { try? FileManager.default.removeItem(at: file) }

  func open(_ configure: (inout Cache.Options) -> Void = { _ in }) throws -> Cache {
    var options = Cache.Options()
    options.clock = { [now] in now.value }
    configure(&options)
    return try Cache(file, options: options)
  }

  func advance(seconds: TimeInterval) { now.update { $0 += seconds } }
}
