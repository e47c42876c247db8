// SQLite in WAL mode with synchronous off, mapped, with prepared statements. Small rows are
// clustered by key, as its manual advises.
#include "store.hpp"

#include <sqlite3.h>

namespace {

class Sqlite : public Store {
public:
    Sqlite(const std::string &directory, Dataset dataset) {
        const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
        const std::string setup =
            std::string(
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF; PRAGMA mmap_size=2000000000;"
                "PRAGMA cache_size=-1000000;"
                "CREATE TABLE IF NOT EXISTS cache(key BLOB PRIMARY KEY, expires INTEGER, value "
                "BLOB)") +
            (dataset.value_len <= 200 ? " WITHOUT ROWID" : "");
        require(sqlite3_open_v2((directory + "/db").c_str(), &db_, flags, nullptr) == SQLITE_OK &&
                    sqlite3_exec(db_, setup.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK,
                "open SQLite");
        write_ = prepare("INSERT INTO cache VALUES(?1, ?2, ?3) ON CONFLICT DO UPDATE SET expires = "
                         "?2, value = ?3");
        read_ = prepare("SELECT expires, value FROM cache WHERE key = ?1");
        remove_ = prepare("DELETE FROM cache WHERE key = ?1");
        begin_ = prepare("BEGIN");
        end_ = prepare("COMMIT");
    }
    ~Sqlite() override {
        for (sqlite3_stmt *statement : {write_, read_, remove_, begin_, end_}) {
            sqlite3_finalize(statement);
        }
        sqlite3_close(db_);
    }

    void write(const char *key, std::string_view value, int64_t ttl_ms) override {
        sqlite3_bind_blob(write_, 1, key, kKeyLen, SQLITE_STATIC);
        sqlite3_bind_int64(write_, 2, wall_ms() + ttl_ms);
        sqlite3_bind_blob64(write_, 3, value.data(), value.size(), SQLITE_STATIC);
        run(write_);
    }

    bool read(const char *key, char *out) override {
        sqlite3_bind_blob(read_, 1, key, kKeyLen, SQLITE_STATIC);
        const bool hit =
            sqlite3_step(read_) == SQLITE_ROW && is_live(sqlite3_column_int64(read_, 0));
        if (hit) {
            const void *value = sqlite3_column_blob(read_, 1);
            std::memcpy(out, value, static_cast<size_t>(sqlite3_column_bytes(read_, 1)));
        }
        sqlite3_reset(read_);
        return hit;
    }

    size_t read_batch(const char *keys, char *out) override {
        run(begin_);
        const size_t hits = Store::read_batch(keys, out);
        run(end_);
        return hits;
    }

    void remove(const char *key) override {
        sqlite3_bind_blob(remove_, 1, key, kKeyLen, SQLITE_STATIC);
        run(remove_);
    }

private:
    sqlite3_stmt *prepare(const char *sql) {
        sqlite3_stmt *statement = nullptr;
        require(sqlite3_prepare_v3(db_, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr) ==
                    SQLITE_OK,
                sql);
        return statement;
    }

    static void run(sqlite3_stmt *statement) {
        require(sqlite3_step(statement) == SQLITE_DONE, "sqlite3_step");
        sqlite3_reset(statement);
    }

    sqlite3 *db_ = nullptr;
    sqlite3_stmt *write_ = nullptr;
    sqlite3_stmt *read_ = nullptr;
    sqlite3_stmt *remove_ = nullptr;
    sqlite3_stmt *begin_ = nullptr;
    sqlite3_stmt *end_ = nullptr;
};

} // namespace

std::unique_ptr<Store> open_sqlite(const std::string &directory, Dataset dataset) {
    return std::make_unique<Sqlite>(directory, dataset);
}
