// The Swift peer. ../../README.md says what it does.

import Foundation
import StorageCache

let notText: [UInt8] = [0, 255]
let cache = try Cache(CommandLine.arguments[1], options: .init(namespace: "interop"))
try cache.set(Array("swift".utf8) + notText, to: notText + Array("swift".utf8), ttl: .seconds(3600))
try cache.rawEntries.set("swift", to: "raw-swift")
try cache.typedEntries.set("swift", string: "é-swift", ttlSeconds: 3600)
try cache.increment("peers")
try FileHandle.standardOutput.write(contentsOf: Data("ready\n".utf8))
while readLine() != nil {}

for writer in CommandLine.arguments.dropFirst(2) {
  let key = Array(writer.utf8) + notText
  guard let value = try cache.get(key), let info = try cache.info(key),
    let createdAt = info.createdAt, let expiresAt = info.expiresAt
  else { fatalError("\(writer) has no entry that expires") }
  print(
    writer, value.map { String(format: "%02x", $0) }.joined(),
    Int((expiresAt.timeIntervalSince(createdAt) * 1000).rounded()),
    try cache.rawEntries.get(writer).map { String(decoding: $0, as: UTF8.self) } ?? "-",
    try cache.typedEntries.string(writer) ?? "-")
}
