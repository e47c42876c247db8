// Each operation of storagecache::Cache that takes no callback.

#include "harness.hpp"

#include <cmath>
#include <filesystem>

using namespace std::literals;
using namespace storagecache;

namespace {

static_assert(Ttl(1ns).millis() == 1 && Ttl(1001us).millis() == 2 && Ttl(2h).millis() == 7'200'000);
static_assert(Ttl(0.1s).millis() == 100 && Ttl(1e-300ns).millis() == 1);
static_assert(Ttl(std::chrono::duration<int, std::ratio<1, 3>>(1)).millis() == 334);
static_assert(Ttl(std::chrono::hours::max()).millis() == INT64_MAX);
static_assert(Ttl(std::chrono::nanoseconds::max()).millis() == 9'223'372'036'855);
static_assert(Ttl(-1ns).millis() == -1 && Ttl(std::chrono::milliseconds::min()).millis() == -1);
static_assert(!std::is_convertible_v<int, Ttl>, "a bare number has no unit");
static_assert(std::is_nothrow_move_constructible_v<Cache> && !std::is_copy_constructible_v<Value>);

void both_kinds_of_miss_are_absent() {
    Fixture f;
    f.cache.write("k\0y"sv, "a\0b"sv, 90s);
    f.cache.write("empty", {});
    EXPECT(f.cache.read("k\0y"sv) == "a\0b"sv && f.cache.read("empty").value().empty());
    EXPECT(!f.cache.read("k") && !f.cache.has("k") && !f.cache.info("k"));
    f.now += 90s;
    EXPECT(!f.cache.read("k\0y"sv));
    EXPECT(f.cache.has("empty") && f.cache.remove("empty") && !f.cache.remove("empty"));
    const Stats stats = f.cache.stats();
    EXPECT(stats.hits == 2 && stats.misses == 2 && stats.expirations == 1);
}

void ttls_round_up_and_bad_ones_are_refused() {
    Fixture f;
    Options options = f.options();
    options.default_ttl = 5min;
    const Cache cache("memory:", options);
    cache.write("short", "v", 1ns);
    cache.write("default", "vv");
    cache.write("never", "v", Ttl::never());
    cache.write("huge", "v", std::chrono::hours::max());
    EXPECT(cache.info("short").value().remaining == 1ms);
    const EntryInfo info = cache.info("default").value();
    EXPECT(info.created_at == f.now && info.expires_at == f.now + 5min && info.size == 2);
    EXPECT(!cache.info("never").value().remaining && !cache.info("never").value().expires_at);
    EXPECT(cache.info("huge").value().expires_at == TimePoint::max());
    EXPECT(cache.touch("never", 1h) && cache.info("never").value().remaining == 1h);
    EXPECT(!cache.touch("absent", 1h));
    EXPECT_ERROR(SC_INVALID_TTL, cache.write("k", "v", -1ns));
    EXPECT_ERROR(SC_INVALID_TTL, cache.write("k", "v", std::chrono::duration<double>(NAN)));
}

void reading_into_a_buffer_says_what_it_needs() {
    const Cache cache("memory:");
    cache.write("k", "hello");
    std::string buffer(5, '-');
    EXPECT(thrown<BufferTooSmall>([&] { (void)cache.read_into("k", buffer.data(), 4); }).needed() ==
           5);
    EXPECT(cache.read_into("k", buffer.data(), 5) == 5U && buffer == "hello");
    EXPECT(!cache.read_into("absent", buffer.data(), 5));
}

void values_and_namespaces_outlive_their_cache() {
    std::optional<Cache> cache(std::in_place, "memory:");
    const Cache users = cache->in_namespace("users");
    cache->write("k", "outer");
    users.write("k", "inner");
    Value value = cache->read("k").value();
    cache.reset();
    EXPECT(value.str() == "outer");
    value = users.read("k").value();
    EXPECT(std::string(value.begin(), value.end()) == "inner");
}

void clears_keep_to_their_namespace() {
    const Cache cache("memory:");
    const Cache a = cache.in_namespace("a");
    const Cache b = cache.in_namespace("b");
    a.write("k", "v");
    b.write("k", "v");
    EXPECT_ERROR(SC_INVALID_ARGUMENT, cache.clear_namespace("a\0b"s));
    EXPECT_ERROR(SC_INVALID_ARGUMENT, cache.in_namespace("\0"s));
    cache.clear_namespace("b");
    EXPECT(a.has("k") && !b.has("k"));
    a.clear();
    EXPECT(!a.has("k"));
}

void atomic_operations_say_what_happened() {
    Fixture f;
    EXPECT(!f.cache.replace("k", "0") && f.cache.add("k", "1") && !f.cache.add("k", "2"));
    EXPECT(f.cache.replace("k", "3") && f.cache.take("k") == "3" && !f.cache.take("k"));
    EXPECT(f.cache.incr("n", 5, 1min) == 5 && f.cache.incr("n") == 6);
    EXPECT(f.cache.info("n").value().remaining == 1min);
    EXPECT_ERROR(SC_INVALID_DATA, f.cache.incr("n", INT64_MAX));
}

void one_failure_spares_the_rest_of_a_batch() {
    const Cache cache("memory:");
    const auto error = thrown<BatchError>([&] {
        cache.write_many({{"a", "1"}, {"b", "2", -1s}, {"c", "3", 1h}});
    });
    EXPECT(error.statuses() == std::vector<sc_status>{SC_OK, SC_INVALID_TTL, SC_OK});

    ReadBatch batch = cache.read_many(std::vector{"a"s, "b"s, std::string(70'000, 'k')});
    EXPECT(batch.size() == 3 && batch[0] == "1" && !batch[1] && batch.status(2) == SC_TOO_LARGE);
    EXPECT_ERROR(SC_TOO_LARGE, batch[2]);
    batch = cache.read_many({"c"});
    EXPECT(batch.size() == 1 && batch[0] == "3" && cache.read_many({}).size() == 0);
    EXPECT(cache.remove_many({"a", "b"}) == std::vector{true, false});
}

void raw_and_typed_entries_stay_apart() {
    Fixture f;
    f.cache.raw_write("k", "raw");
    f.cache.typed_write_string("k", "text", 1ms);
    f.cache.typed_write_bytes("bytes", "\xff", 1h);
    f.cache.typed_write_i64("i", -7, 1h);
    f.cache.typed_write_f64("f", 0.5, 1h);
    EXPECT(!f.cache.has("k") && f.cache.raw_read("k") == "raw");
    EXPECT(f.cache.typed_read_string("k") == "text" && f.cache.typed_read_bytes("bytes") == "\xff");
    EXPECT(f.cache.typed_read_i64("i") == -7 && f.cache.typed_read_f64("f") == 0.5);
    f.now += 1s;
    EXPECT(!f.cache.typed_read_string("k") && f.cache.raw_remove("k") && !f.cache.raw_read("k"));
    EXPECT(f.cache.typed_remove("i") && !f.cache.typed_read_i64("i"));
    EXPECT_ERROR(SC_INVALID_TTL, f.cache.typed_write_i64("i", 1, -1s));
}

void a_cached_none_is_neither_a_miss_nor_empty() {
    const Cache cache("memory:");
    cache.typed_write_optional_bytes("none", std::nullopt, 1h);
    cache.typed_write_optional_bytes("empty", std::string_view(), 1h);
    cache.typed_write_optional_bytes("some", "v", 1h);
    EXPECT(!cache.typed_read_optional_bytes("absent"));
    EXPECT(!cache.typed_read_optional_bytes("none").value());
    EXPECT(cache.typed_read_optional_bytes("empty").value().value().empty());
    EXPECT(cache.typed_read_optional_bytes("some").value() == "v");
}

void options_reach_a_file() {
    namespace fs = std::filesystem;
    const fs::path path = "cpp-entries.sc";
    fs::remove(path);
    Options options;
    options.must_exist = true;
    EXPECT(mentions(thrown<Error>([&] { return Cache(path, options); }), path.native()));
    options.must_exist = false;
    options.ns = "app";
    options.max_bytes = 1 << 20;
    options.file_mode = 0640;
    options.codec = Codec::json;
    options.eviction = Eviction::off;
    options.durability = Durability::every_write;
    const Cache cache(path, options);
    cache.write("k", "[1]");
    EXPECT_ERROR(SC_INVALID_DATA, cache.write("k", "[1"));
    const std::string large(200'000, '1');
    const auto fill = [&] {
        for (int i = 0; i < 10; i++) {
            cache.write(std::to_string(i), '"' + large + '"');
        }
    };
    EXPECT_ERROR(SC_FULL, fill());
    cache.sync();
    cache.compact();
    EXPECT(cache.verify().entries >= 2 && cache.stats().max_bytes == 1 << 20);
    EXPECT(Cache(path).in_namespace("app").info("k").value().flags == SC_FLAG_CODEC_JSON);
    EXPECT(fs::status(path).permissions() == fs::perms{0640});
    fs::remove(path);

    options.timeout = -1s;
    EXPECT_ERROR(SC_INVALID_ARGUMENT, Cache("memory:", options));
    EXPECT_ERROR(SC_INVALID_ARGUMENT, Cache("memory:\0x"s));
}

void headers_round_trip() {
    const std::string bytes = encode_header({1, 2, SC_FLAG_CODEC_JSON, 0});
    EXPECT(bytes.size() == SC_HEADER_SIZE && decode_header(bytes).expires_at_ms == 2);
    EXPECT_ERROR(SC_ENTRY_CORRUPT, decode_header("short"));
}

} // namespace

int main() {
    return run({both_kinds_of_miss_are_absent, ttls_round_up_and_bad_ones_are_refused,
                reading_into_a_buffer_says_what_it_needs, values_and_namespaces_outlive_their_cache,
                clears_keep_to_their_namespace, atomic_operations_say_what_happened,
                one_failure_spares_the_rest_of_a_batch, raw_and_typed_entries_stay_apart,
                a_cached_none_is_neither_a_miss_nor_empty, options_reach_a_file,
                headers_round_trip});
}
