import CStorageCache

/// How long an entry lives. Fractions of a millisecond round up, huge values saturate, zero means
/// no expiry, and a negative one is refused where it is used.
public struct TTL: Hashable, Sendable {
  @usableFromInline let milliseconds: Int64

  @inlinable
  init(exactly milliseconds: Int64) { self.milliseconds = milliseconds }

  public init(_ duration: Duration) { self = .milliseconds(duration.wholeMilliseconds) }

  /// Never expires.
  @inlinable public static var never: TTL { TTL(exactly: 0) }

  /// The handle's ``Cache/Options/defaultTTL``.
  @inlinable public static var `default`: TTL { TTL(exactly: .min) }

  @inlinable
  public static func milliseconds(_ count: some BinaryInteger) -> TTL {
    TTL(exactly: max(Int64(clamping: count), -.max))
  }

  @inlinable
  public static func seconds(_ count: some BinaryInteger) -> TTL {
    let (product, overflow) = Int64(clamping: count).multipliedReportingOverflow(by: 1000)
    return .milliseconds(overflow ? (count < 0 ? .min : .max) : product)
  }

  /// Takes a `TimeInterval`. NaN is refused like a negative TTL.
  public static func seconds(_ count: Double) -> TTL {
    let rounded = (count * 1000).rounded(.awayFromZero)
    return .milliseconds(Int64(exactly: rounded) ?? (rounded > 0 ? .max : .min))
  }
}

extension Duration {
  /// Rounds away from zero, so that a short duration never becomes "no expiry" or "the default".
  var wholeMilliseconds: Int64 {
    if self >= .milliseconds(Int64.max) { return .max }
    if self <= .milliseconds(Int64.min) { return .min }
    let (seconds, attoseconds) = components
    let (whole, rest) = attoseconds.quotientAndRemainder(dividingBy: 1_000_000_000_000_000)
    return seconds * 1000 + whole + rest.signum()
  }
}

/// An option's duration in milliseconds, where 0 asks for its default.
func milliseconds(_ duration: Duration?, named name: String) throws -> UInt64 {
  guard let count = UInt64(exactly: duration?.wholeMilliseconds ?? 0) else {
    throw CacheError(.invalidArgument, "`\(name)` is negative")
  }
  return count
}
