// swift-tools-version: 6.0

import PackageDescription

let package = Package(
  name: "Program",
  platforms: [.macOS(.v13)],
  dependencies: [.package(name: "storagecache", path: "../../..")],
  targets: [
    .executableTarget(
      name: "Program", dependencies: [.product(name: "StorageCache", package: "storagecache")])
  ]
)
