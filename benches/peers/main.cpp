// storagecache beside its peers. scripts/bench builds and runs it.
#include "results.hpp"

#include <iostream>
#include <unistd.h>

int main(int argc, char **argv) {
    Settings settings;
    for (int option = 0;
         (option = getopt(argc, argv, "s:r:d:p:g:c:h")) != -1;) { // NOLINT(concurrency-mt-unsafe)
        switch (option) {
        case 's':
            settings.seed = std::strtoull(optarg, nullptr, 10);
            break;
        case 'r':
            settings.rounds = std::strtoull(optarg, nullptr, 10);
            break;
        case 'd':
            settings.directory = optarg;
            break;
        case 'p':
            settings.stores = optarg;
            break;
        case 'g':
            settings.groups = optarg;
            break;
        case 'c':
            settings.chart = optarg;
            break;
        default:
            std::cerr
                << "usage: scripts/bench [-s seed] [-r rounds] [-d directory] [-c chart.svg]\n"
                   "  [-p storagecache,LMDB,RocksDB,SQLite,simd-r-drive]\n"
                   "  [-g 10k,1m,10m,10k-16b,1m-16b,4kib,1mib,zipf,cap,sharing,surface]\n";
            return option == 'h' ? 0 : 2;
        }
    }
    compare_with_peers(settings);
    if (is_chosen(settings.groups, "sharing")) {
        time_sharing(settings);
    }
    if (is_chosen(settings.groups, "surface")) {
        time_surface(settings);
    }
}
