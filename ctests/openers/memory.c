/* Runs the conformance suite on `memory:`. */

#include "../conformance/opener.h"

capabilities backend_capabilities(void) {
    return (capabilities){
        .injected_clock = true,
        .reports_expired = true,
        .keeps_header = true,
        .atomic = true,
        .touch = true,
        .clears_everything = true,
        .shared_across_fork = false,
        .counts_entries = true,
        .embedded = true,
    };
}

sc_status backend_open(const sc_options *options, sc_cache **out) {
    return sc_open("memory:", options, out);
}
