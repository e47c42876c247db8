// The C++ peer. README.md says what it does.

#include <iomanip>
#include <iostream>
#include <limits>
#include <storagecache.hpp>

using namespace std::literals;

namespace {

std::string_view text(const std::optional<storagecache::Value> &value) {
    return value ? value->view() : "-";
}

void report(const storagecache::Cache &cache, const std::string &writer) {
    const std::string key = writer + "\0\377"s;
    const storagecache::Value value = cache.read(key).value();
    const storagecache::EntryInfo info = cache.info(key).value();
    std::cout << writer << ' ' << std::hex << std::setfill('0');
    for (const char byte : value) {
        std::cout << std::setw(2) << +static_cast<unsigned char>(byte);
    }
    std::cout << ' ' << std::dec << (info.expires_at.value() - info.created_at.value()) / 1ms << ' '
              << text(cache.raw_read(writer)) << ' ' << text(cache.typed_read_string(writer))
              << '\n';
}

} // namespace

int main(int argc, char **argv) try {
    const auto cache = storagecache::Cache(argv[1]).in_namespace("interop");
    cache.write("cpp\0\377"sv, "\0\377cpp"sv, 1h);
    cache.raw_write("cpp", "raw-cpp");
    cache.typed_write_string("cpp", "é-cpp", 1h);
    cache.incr("peers");
    std::cout << "ready\n" << std::flush;
    std::cin.ignore(std::numeric_limits<std::streamsize>::max());
    for (int i = 2; i < argc; i++) {
        report(cache, argv[i]);
    }
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
