// A storagecache store with entries in it, for the timings that have no peer.
#pragma once

#include "workload.hpp"

#include <array>
#include <storagecache.h>

inline void ok(sc_status status) {
    if (status != SC_OK) {
        require(false, status < 0 ? sc_last_error() : sc_status_name(status));
    }
}

using Handle = std::unique_ptr<sc_cache, decltype(&sc_close)>;

inline Handle open_handle(const std::string &location, const char *ns = nullptr,
                          uint32_t codec = SC_CODEC_IDENTITY) {
    sc_options options{};
    options.size = sizeof options;
    options.ns = ns;
    options.codec = codec;
    sc_cache *cache = nullptr;
    ok(sc_open(location.c_str(), &options, &cache));
    return {cache, sc_close};
}

// 100 bytes that are also JSON.
constexpr std::string_view kValue =
    R"({"user":48213,"name":"example account","roles":["reader","editor"],"active":true,"score":12345.6789})";
static_assert(kValue.size() == 100);

inline void write_one(sc_cache *cache, const char *key) {
    ok(sc_write_ttl(cache, key, kKeyLen, kValue.data(), kValue.size(), kHourMs));
}

inline void read_one(sc_cache *cache, const char *key) {
    std::array<char, 128> out; // NOLINT(*-member-init): zeroing it would be timed
    size_t len = 0;
    ok(sc_read_into(cache, key, kKeyLen, out.data(), out.size(), &len));
}

inline void fill(sc_cache *cache, const Keys &keys) {
    for (size_t i = 0; i < keys.size(); i++) {
        write_one(cache, keys[i]);
    }
}
