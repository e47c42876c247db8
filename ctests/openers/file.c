/* Runs the conformance suite on a store file. */

#include "../conformance/opener.h"

#include <stdio.h>

capabilities backend_capabilities(void) {
    return (capabilities){
        .injected_clock = true,
        .reports_expired = true,
        .keeps_header = true,
        .atomic = true,
        .touch = true,
        .clears_everything = true,
        .shared_across_fork = true,
        .counts_entries = true,
        .embedded = true,
    };
}

sc_status backend_open(const sc_options *options, sc_cache **out) {
    remove("store.sc");
    return sc_open("store.sc", options, out);
}
