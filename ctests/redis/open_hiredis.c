/* Runs the conformance suite through the hiredis adapter. */

#include "servers.h"

capabilities backend_capabilities(void) {
    return redis_capabilities(true);
}

sc_status backend_open(const sc_options *options, sc_cache **out) {
    return sc_open_hiredis("127.0.0.1", empty_the_servers(), options, out);
}
