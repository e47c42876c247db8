/* Runs the conformance suite on host storage. */

#include "../conformance/opener.h"
#include "../support/blob_table.h"

capabilities backend_capabilities(void) {
    return (capabilities){
        .injected_clock = true,
        .reports_expired = true,
        .keeps_header = true,
        .counts_entries = true,
    };
}

sc_status backend_open(const sc_options *options, sc_cache **out) {
    sc_storage storage = new_blob_table();
    return sc_open_storage(&storage, options, out);
}
