/* Linked statically with OpenSSL and tests/data/other.rs. */
#include <openssl/ssl.h>

#include "check.h"

bool other_catches_its_panic(void);

CASE(all_three_work_in_one_program) {
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    synapsys_worker *worker = started_with("a", NULL, NULL);
    UNTIL(IS_CONNECTED(worker));
    CHECK(context && other_catches_its_panic());
    synapsys_worker_free(worker);
    SSL_CTX_free(context);
}
