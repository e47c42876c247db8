// Errors, and how they cross the C boundary in both directions.

#ifndef STORAGECACHE_ERROR_HPP
#define STORAGECACHE_ERROR_HPP

#include <storagecache.h>

#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace storagecache {

/// A failure. A miss is never one.
class Error : public std::runtime_error {
public:
    Error(sc_status status, const std::string &message)
        : std::runtime_error(message), status_(status) {}

    /// A negative SC_ constant.
    [[nodiscard]] sc_status status() const noexcept { return status_; }

private:
    sc_status status_;
};

/// The caller's buffer cannot hold the value.
class BufferTooSmall : public Error {
public:
    BufferTooSmall(std::size_t needed, const std::string &message)
        : Error(SC_BUFFER_TOO_SMALL, message), needed_(needed) {}

    [[nodiscard]] std::size_t needed() const noexcept { return needed_; }

private:
    std::size_t needed_;
};

/// The first failure of a batch, and what became of each of its items.
class BatchError : public Error {
public:
    BatchError(const Error &first, std::vector<sc_status> statuses)
        : Error(first), statuses_(std::make_shared<std::vector<sc_status>>(std::move(statuses))) {}

    [[nodiscard]] const std::vector<sc_status> &statuses() const noexcept { return *statuses_; }

private:
    // Shared, so that copying the exception cannot throw.
    std::shared_ptr<const std::vector<sc_status>> statuses_;
};

namespace detail {

// Out of line, so that a call that succeeds pays one comparison.
[[noreturn, gnu::cold, gnu::noinline]] inline void fail(sc_status status, std::size_t needed = 0) {
    if (status == SC_BUFFER_TOO_SMALL) {
        throw BufferTooSmall(needed, sc_last_error());
    }
    throw Error(status, sc_last_error());
}

/// Throws for an error, and gives false for an outcome such as a miss.
inline bool check(sc_status status) {
    if (status < 0) {
        fail(status);
    }
    return status == SC_OK;
}

/// C would silently cut the text at a NUL, and two names would become one.
inline const char *c_string(const std::string &text, const char *what) {
    if (text.find('\0') != std::string::npos) {
        throw Error(SC_INVALID_ARGUMENT, std::string(what) + " contains a NUL byte");
    }
    return text.c_str();
}

/// Runs a callback's body, and turns what it throws into a message and a status.
template <class Reply, class Body>
sc_status answer(Reply *reply, sc_status (*explain)(Reply *, const char *), sc_status otherwise,
                 const Body &body) noexcept {
    try {
        return body();
    } catch (const Error &error) {
        explain(reply, error.what());
        return error.status() < 0 ? error.status() : otherwise;
    } catch (const std::exception &error) {
        explain(reply, error.what());
    } catch (...) {
        explain(reply, "it threw an exception");
    }
    return otherwise;
}

/// The release function of a context that was made with `new`.
template <class T>
void destroy(void *ctx) noexcept {
    delete static_cast<T *>(ctx);
}

} // namespace detail
} // namespace storagecache

#endif
