// Lambdas and host classes: what they are told, when they go, and where their exceptions land.

#include "harness.hpp"

#include <algorithm>
#include <future>
#include <map>
#include <thread>

using namespace std::literals;
using namespace storagecache;

namespace {

struct Outage : std::runtime_error {
    Outage() : std::runtime_error("the database is down") {}
};

std::string broken_loader() {
    throw Outage();
}

void wrap_loads_only_on_a_miss() {
    Fixture f;
    auto load = [loads = 0]() mutable { return std::to_string(++loads); };
    EXPECT(f.cache.wrap("k", 1min, load) == "1" && f.cache.wrap("k", 1min, load) == "1");
    f.now += 1min;
    EXPECT(f.cache.wrap("k", 1min, load) == "2");
    WrapOptions options;
    options.force = true;
    EXPECT(f.cache.wrap("k", 1min, load, options) == "3");
}

void a_loaders_exception_reaches_the_caller_unless_a_stale_value_does() {
    Fixture f;
    WrapOptions options;
    options.stale = 1min;
    thrown<Outage>([&] { (void)f.cache.wrap("k", 1min, broken_loader, options); });
    EXPECT(!f.cache.has("k"));
    const auto load = [] { return "old"; };
    EXPECT(f.cache.wrap("k", 1min, load, options) == "old");
    f.now += 90s;
    EXPECT(f.cache.wrap("k", 1min, broken_loader, options) == "old");
}

void a_waiter_times_out_or_is_cancelled() {
    const Cache cache("memory:");
    std::promise<void> loading;
    std::promise<std::string> result;
    std::thread holder([&] {
        const auto load = [&] {
            std::future<std::string> loaded = result.get_future();
            loading.set_value();
            return loaded.get();
        };
        WrapOptions patient;
        patient.lease = 1h;
        EXPECT(cache.wrap("k", 1h, load, patient) == "loaded");
    });
    loading.get_future().wait();

    WrapOptions options;
    options.wait = 1ns;
    EXPECT_ERROR(SC_TIMEOUT, cache.wrap("k", 1h, broken_loader, options));
    options.wait = {};
    options.cancelled = [] { return true; };
    EXPECT_ERROR(SC_CANCELLED, cache.wrap("k", 1h, broken_loader, options));
    options.cancelled = []() -> bool { throw std::range_error("stop"); };
    thrown<std::range_error>([&] { (void)cache.wrap("k", 1h, broken_loader, options); });

    result.set_value("loaded");
    EXPECT(cache.wrap("k", 1h, broken_loader) == "loaded");
    holder.join();
}

void a_key_visitor_can_stop_or_throw() {
    const Cache cache("memory:");
    cache.write_many({{"a1", ""}, {"a2", ""}, {"b", ""}});
    std::vector<std::string> keys = cache.keys("a");
    std::sort(keys.begin(), keys.end());
    EXPECT(keys == std::vector{"a1"s, "a2"s});
    int visits = 0;
    cache.for_each_key("", [&](std::string_view) { return ++visits < 2; });
    EXPECT(visits == 2);
    thrown<Outage>([&] { cache.for_each_key("", [](std::string_view) { throw Outage(); }); });
}

void a_throwing_listener_or_clock_fails_nothing() {
    std::vector<EventKind> kinds;
    Options options;
    options.ns = "app";
    options.clock = []() -> TimePoint { throw Outage(); };
    options.on_event = [&](const Event &event) {
        EXPECT(event.ns == "app" && event.key == (event.kind == EventKind::clear ? "" : "k"));
        kinds.push_back(event.kind);
        throw Outage();
    };
    const Cache cache("memory:", options);
    cache.write("k", "v", 1h);
    EXPECT(cache.info("k").value().expires_at > std::chrono::system_clock::now());
    EXPECT(cache.read("k") && cache.remove("k") && !cache.read("k"));
    cache.clear();
    EXPECT(kinds == std::vector{EventKind::set, EventKind::hit, EventKind::remove, EventKind::miss,
                                EventKind::clear});
}

void callbacks_go_with_the_last_handle_or_a_failed_open() {
    const auto token = std::make_shared<int>();
    const auto open = [&](const char *location) {
        Options options;
        options.on_event = [token](const Event &) {};
        options.clock = [token] { return std::chrono::system_clock::now(); };
        return Cache(location, options);
    };
    EXPECT_ERROR(SC_INVALID_ARGUMENT, open(""));
    EXPECT(token.use_count() == 1);
    std::optional<Cache> last = open("memory:").in_namespace("a");
    EXPECT(token.use_count() == 3);
    last.reset();
    EXPECT(token.use_count() == 1);
}

using Blobs = std::map<std::string, std::string>;

class MapStorage : public Storage {
public:
    explicit MapStorage(std::shared_ptr<Blobs> blobs) : blobs_(std::move(blobs)) {}

    std::optional<std::string> get(std::string_view key) override {
        if (key == "app:offline") {
            throw Error(SC_UNAVAILABLE, "no route");
        }
        const auto found = blobs_->find(std::string(key));
        return found == blobs_->end() ? std::nullopt : std::optional(found->second);
    }

    void set(std::string_view key, std::string_view blob) override {
        if (key == "app:refused") {
            throw Outage();
        }
        (*blobs_)[std::string(key)] = blob;
    }

    void remove(std::string_view key) override { blobs_->erase(std::string(key)); }

    std::vector<std::string> list(std::string_view prefix) override {
        std::vector<std::string> keys;
        for (const auto &[key, blob] : *blobs_) {
            if (key.compare(0, prefix.size(), prefix) == 0) {
                keys.push_back(key);
            }
        }
        return keys;
    }

private:
    std::shared_ptr<Blobs> blobs_;
};

void a_host_class_stores_the_blobs() {
    const auto blobs = std::make_shared<Blobs>(Blobs{{"other", "untouched"}});
    Options options;
    options.ns = "app";
    {
        const Cache cache = Cache::open_storage(std::make_unique<MapStorage>(blobs), options);
        cache.write("k", "v", 1h);
        EXPECT(blobs->at("app:k").substr(SC_HEADER_SIZE) == "v");
        EXPECT(cache.read("k") == "v" && !cache.read("absent"));
        EXPECT_ERROR(SC_UNAVAILABLE, cache.read("offline"));
        const auto refusal = thrown<Error>([&] { cache.write("refused", "v"); });
        EXPECT(refusal.status() == SC_COMMAND_FAILED && mentions(refusal, "database is down"));
        cache.clear();
        EXPECT(blobs->size() == 1);
    }
    options.ns = "\0"s;
    EXPECT_ERROR(SC_INVALID_ARGUMENT,
                 Cache::open_storage(std::make_unique<MapStorage>(blobs), options));
    EXPECT(blobs.use_count() == 1);
    EXPECT_ERROR(SC_INVALID_ARGUMENT, Cache::open_storage(nullptr));
}

} // namespace

int main() {
    return run({wrap_loads_only_on_a_miss,
                a_loaders_exception_reaches_the_caller_unless_a_stale_value_does,
                a_waiter_times_out_or_is_cancelled, a_key_visitor_can_stop_or_throw,
                a_throwing_listener_or_clock_fails_nothing,
                callbacks_go_with_the_last_handle_or_a_failed_open, a_host_class_stores_the_blobs});
}
