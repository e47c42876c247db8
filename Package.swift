// swift-tools-version: 6.0

import PackageDescription

// The manifest is here because a git dependency is looked for at the root of its repository.
let package = Package(
  name: "storagecache",
  platforms: [.macOS(.v13)],
  products: [.library(name: "StorageCache", targets: ["StorageCache"])],
  targets: [
    .systemLibrary(name: "CStorageCache", path: "include", pkgConfig: "storagecache"),
    .target(
      name: "StorageCache", dependencies: ["CStorageCache"],
      path: "bindings/swift/Sources/StorageCache"),
    .testTarget(
      name: "StorageCacheTests", dependencies: ["StorageCache"],
      path: "bindings/swift/Tests/StorageCacheTests"),
  ]
)
