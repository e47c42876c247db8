/* Runs the conformance suite through the built-in client, on SC_TEST_REDIS_URL. */

#include "servers.h"

capabilities backend_capabilities(void) {
    return redis_capabilities(true);
}

sc_status backend_open(const sc_options *options, sc_cache **out) {
    empty_the_servers();
    return sc_open(required_variable("SC_TEST_REDIS_URL"), options, out);
}
