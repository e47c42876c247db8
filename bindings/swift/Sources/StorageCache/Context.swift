/// Carries a Swift value through a C callback's context pointer.
final class Context<Value> {
  private let value: Value

  private init(_ value: Value) { self.value = value }

  /// A context that lives until `releaseContext`.
  static func retain(_ value: Value) -> UnsafeMutableRawPointer {
    Unmanaged.passRetained(Context(value)).toOpaque()
  }

  /// A context that lives for one call.
  static func lend<R>(_ value: Value, to body: (UnsafeMutableRawPointer) throws -> R) rethrows -> R
  {
    let context = retain(value)
    defer { releaseContext(context) }
    return try body(context)
  }

  static func value(at context: UnsafeMutableRawPointer!) -> Value {
    Unmanaged<Context>.fromOpaque(context).takeUnretainedValue().value
  }
}

func releaseContext(_ context: UnsafeMutableRawPointer!) {
  Unmanaged<AnyObject>.fromOpaque(context).release()
}
