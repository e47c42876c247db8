// Times reads through storagecache.hpp beside the same reads in C:
//   c++ -std=c++17 -O2 benches/cpp_reads.cpp $(pkg-config --cflags --libs storagecache) && ./a.out

#include <storagecache.hpp>

#include <algorithm>
#include <array>
#include <cstdio>

namespace {

using Keys = std::vector<std::string>;
constexpr std::size_t entries = 10'000;
constexpr std::size_t value_size = 100;
constexpr int rounds = 1000;

template <class Read>
[[gnu::noinline]] double nanoseconds_each(const Keys &keys, const Read &read) {
    std::size_t bytes = 0;
    const auto start = std::chrono::steady_clock::now();
    for (const std::string &key : keys) {
        bytes += read(key);
    }
    const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
    if (bytes != entries * value_size) {
        throw std::logic_error("a read missed");
    }
    return took.count() / entries;
}

/// Takes turns and keeps each side's best round, which other work on the machine disturbs least.
template <class InC, class InCpp>
void compare(const char *name, const Keys &keys, const InC &in_c, const InCpp &in_cpp) {
    double c = nanoseconds_each(keys, in_c);
    double cpp = nanoseconds_each(keys, in_cpp);
    for (int round = 1; round < rounds; round++) {
        c = std::min(c, nanoseconds_each(keys, in_c));
        cpp = std::min(cpp, nanoseconds_each(keys, in_cpp));
    }
    std::printf("%-10s C %5.1f ns   C++ %5.1f ns   %+.1f%%\n", name, c, cpp, (cpp / c - 1) * 100);
}

void compare_reads() {
    const storagecache::Cache cache("memory:");
    sc_cache *const handle = cache.handle();
    Keys keys;
    for (std::size_t i = 0; i < entries; i++) {
        keys.push_back("a-key-of-24-bytes:" + std::to_string(100'000 + i));
        cache.write(keys.back(), std::string(value_size, 'v'), std::chrono::hours(1));
    }

    const auto read_in_c = [&](std::string_view key) {
        sc_value value;
        const bool hit = sc_read_ttl(handle, key.data(), key.size(), &value) == SC_OK;
        const std::size_t size = hit ? value.len : 0;
        sc_value_release(&value);
        return size;
    };
    compare("read", keys, read_in_c, [&](std::string_view key) {
        const auto value = cache.read(key);
        return value ? value->size() : 0;
    });

    std::array<char, value_size> buffer{};
    const auto read_into_in_c = [&](std::string_view key) {
        std::size_t size;
        const sc_status status =
            sc_read_into(handle, key.data(), key.size(), buffer.data(), buffer.size(), &size);
        return status == SC_OK ? size : 0;
    };
    compare("read_into", keys, read_into_in_c, [&](std::string_view key) {
        return cache.read_into(key, buffer.data(), buffer.size()).value_or(0);
    });
}

} // namespace

int main() {
    try {
        compare_reads();
    } catch (const std::exception &error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
