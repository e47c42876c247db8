// std::chrono, as the C ABI counts time.

#ifndef STORAGECACHE_TIME_HPP
#define STORAGECACHE_TIME_HPP

#include "error.hpp"

#include <chrono>
#include <cstdint>
#include <limits>
#include <ratio>
#include <type_traits>

namespace storagecache {

/// The system's clock in milliseconds, which can hold any expiry.
using TimePoint = std::chrono::time_point<std::chrono::system_clock, std::chrono::milliseconds>;

namespace detail {

/// Whole `Unit`s, rounded up and saturating. Anything negative or not a number gives -1.
template <class Unit, class Rep, class Period>
constexpr std::int64_t round_up(std::chrono::duration<Rep, Period> duration) noexcept {
    using Scale = std::ratio_divide<Period, typename Unit::period>;
    const double units = static_cast<double>(duration.count()) * Scale::num / Scale::den;
    if (!(duration.count() >= 0)) {
        return -1;
    }
    if (units >= 9e18) {
        return (std::numeric_limits<std::int64_t>::max)();
    }
    if constexpr (std::is_integral_v<Rep> && (Scale::num == 1 || Scale::den == 1)) {
        return std::chrono::ceil<Unit>(duration).count();
    } else {
        const auto whole = static_cast<std::int64_t>(units);
        const bool more = whole == 0 ? duration.count() > 0 : static_cast<double>(whole) < units;
        return more ? whole + 1 : whole;
    }
}

inline std::chrono::milliseconds to_millis(std::uint64_t millis) noexcept {
    constexpr auto longest = (std::chrono::milliseconds::max)();
    return millis < static_cast<std::uint64_t>(longest.count()) ? std::chrono::milliseconds(millis)
                                                                : longest;
}

} // namespace detail

/// Any std::chrono duration, in whole `Unit`s. It rounds up and saturates.
template <class Unit>
class Rounded {
public:
    constexpr Rounded() noexcept = default;

    template <class Rep, class Period>
    constexpr Rounded(std::chrono::duration<Rep, Period> duration) noexcept
        : count_(detail::round_up<Unit>(duration)) {}

    /// Throws `status` if the duration, which the message calls `what`, was negative.
    [[nodiscard]] std::uint64_t count(const char *what,
                                      sc_status status = SC_INVALID_ARGUMENT) const {
        if (count_ < 0) {
            throw Error(status, std::string(what) + " is negative");
        }
        return static_cast<std::uint64_t>(count_);
    }

private:
    std::int64_t count_ = 0;
};

using Duration = Rounded<std::chrono::milliseconds>;
/// The TTL of a typed entry: whole seconds, of which zero expires at once.
using TypedTtl = Rounded<std::chrono::seconds>;

/// How long a cache entry lives. Any std::chrono duration converts: it rounds up to a millisecond
/// and saturates. Zero never expires, and a negative one is refused where it is used.
class Ttl {
public:
    /// The handle's default TTL.
    constexpr Ttl() noexcept = default;

    template <class Rep, class Period>
    constexpr Ttl(std::chrono::duration<Rep, Period> duration) noexcept
        : millis_(detail::round_up<std::chrono::milliseconds>(duration)) {}

    [[nodiscard]] static constexpr Ttl never() noexcept {
        return std::chrono::milliseconds(SC_TTL_NONE);
    }

    /// As the C ABI spells it.
    [[nodiscard]] constexpr std::int64_t millis() const noexcept { return millis_; }

private:
    std::int64_t millis_ = SC_TTL_DEFAULT;
};

} // namespace storagecache

#endif
