// What the C++ tests share.

#ifndef SC_TEST_HARNESS_HPP
#define SC_TEST_HARNESS_HPP

#include <storagecache.hpp>

#include <cstdio>
#include <cstdlib>

#define EXPECT(...) expect(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
#define EXPECT_ERROR(expected, ...)                                                                \
    EXPECT(thrown<storagecache::Error>([&] { (void)(__VA_ARGS__); }).status() == (expected))

inline void expect(bool holds, const char *text, const char *file, int line) {
    if (!holds) {
        std::fprintf(stderr, "%s:%d: expected %s\n", file, line, text);
        std::abort();
    }
}

/// The exception that `body` must throw.
template <class Exception, class Body>
Exception thrown(const Body &body) {
    try {
        body();
    } catch (const Exception &exception) {
        return exception;
    }
    std::fputs("expected an exception\n", stderr);
    std::abort();
}

inline bool mentions(const std::exception &error, std::string_view part) {
    return std::string_view(error.what()).find(part) != std::string_view::npos;
}

/// A cache in memory, on a clock that moves only when told to.
struct Fixture {
    storagecache::TimePoint now{std::chrono::seconds(1'700'000'000)};
    storagecache::Cache cache{"memory:", options()};

    storagecache::Options options() {
        storagecache::Options options;
        options.clock = [this] { return now; };
        return options;
    }
};

inline int run(std::initializer_list<void (*)()> tests) noexcept {
    for (const auto test : tests) {
        test();
    }
    std::printf("%zu tests passed\n", tests.size());
    return 0;
}

#endif
