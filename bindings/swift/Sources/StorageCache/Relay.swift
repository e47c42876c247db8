import Foundation

/// Connects a thread that is blocked in `sc_wrap` with the task that awaits it.
final class Relay: @unchecked Sendable {
  enum Step {
    case load
    case done(Result<Data, any Error>)
  }

  private let lock = NSLock()
  // The two sides take turns, so at most one step is ever on its way.
  private var sent: Step?
  private var receiver: CheckedContinuation<Step, Never>?
  private var cancelled = false
  private var loaded = Result<Data, any Error>.failure(CancellationError())
  private let loadFinished = DispatchSemaphore(value: 0)

  var isCancelled: Bool { lock.withLock { cancelled } }

  func send(_ step: Step) {
    deliver { sent = step }
  }

  /// Waits even when cancelled, because the thread may be about to ask for a load.
  func receive() async -> Step {
    await withTaskCancellationHandler {
      await withCheckedContinuation { continuation in deliver { receiver = continuation } }
    } onCancel: {
      lock.withLock { cancelled = true }
    }
  }

  func awaitLoad() throws -> Data {
    send(.load)
    loadFinished.wait()
    return try loaded.get()
  }

  func finishLoad(_ result: Result<Data, any Error>) {
    loaded = result
    loadFinished.signal()
  }

  /// Makes a change, then hands over the step if both sides are ready.
  private func deliver(after change: () -> Void) {
    lock.lock()
    change()
    guard let step = sent, let continuation = receiver else { return lock.unlock() }
    (sent, receiver) = (nil, nil)
    // Cancellation takes the task's lock and then this one, so resuming must not do the reverse.
    lock.unlock()
    continuation.resume(returning: step)
  }
}
