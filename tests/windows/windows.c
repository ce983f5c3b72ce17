/* What only Windows has. */
#include "../c/check.h"

static synapsys_worker *worker;

/* The library is built with the feature test-panic. */
CASE(a_panic_does_not_cross_the_boundary) {
    synapsys_error error;
    worker = new_with("once", until_stopped, NULL);
    CHECK(synapsys_worker_set(worker, "panic", "now", &error) == SYNAPSYS_ERR_INTERNAL);
    CHECK(strstr(error.message, "internal error"));
    OK(synapsys_worker_start(worker, NULL));
    UNTIL(IS(worker, "running"));
    synapsys_worker_free(worker);
}

CASE(stdio_cannot_be_captured) { CHECK(synapsys_capture_stdio() == SYNAPSYS_ERR_UNSUPPORTED); }

static BOOL WINAPI on_control(DWORD kind) {
    SetLastError(ERROR_BAD_UNIT);
    synapsys_worker_request_shutdown(worker);
    CHECK(kind == CTRL_C_EVENT && GetLastError() == ERROR_BAD_UNIT);
    return TRUE;
}

CASE(a_console_handler_requests_the_shutdown) {
    worker = new_with("once", until_stopped, NULL);
    CHECK(SetConsoleCtrlHandler(on_control, TRUE));
    OK(synapsys_worker_start(worker, NULL));
    OK(synapsys_worker_wait(worker, PATIENCE_MS));
    OK(synapsys_worker_shutdown(worker, SYNAPSYS_FOREVER));
}

CASE(a_child_program_writes_to_the_run) {
    char command[] = "cmd /c echo from a child";
    STARTUPINFOA start = {.cb = sizeof start, .dwFlags = STARTF_USESTDHANDLES};
    PROCESS_INFORMATION child;
    synapsys_run *run = accepted(worker = started_with("once", NULL, NULL));
    OK(synapsys_run_open_output_handle(run, SYNAPSYS_STDOUT, &start.hStdOutput));
    CHECK(SetHandleInformation(start.hStdOutput, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT));
    CHECK(CreateProcessA(NULL, command, NULL, NULL, TRUE, 0, NULL, NULL, &start, &child));
    CHECK(is_readable(child.hProcess, PATIENCE_MS));
    OK(synapsys_run_complete(run));
    synapsys_run_free(run);
    synapsys_worker_free(worker);
}

/* Adds the PEM certificate in $ROOT_FILE to this Wine's trusted roots. */
CASE(trust_a_root) {
    char pem[4096] = "";
    BYTE der[4096];
    DWORD size = sizeof der;
    FILE *file = fopen(getenv("ROOT_FILE"), "r");
    CHECK(file && fread(pem, 1, sizeof pem - 1, file));
    CHECK(CryptStringToBinaryA(pem, 0, CRYPT_STRING_BASE64HEADER, der, &size, NULL, NULL));
    HCERTSTORE roots =
        CertOpenStore(CERT_STORE_PROV_SYSTEM_A, 0, 0, CERT_SYSTEM_STORE_LOCAL_MACHINE, "ROOT");
    CHECK(CertAddEncodedCertificateToStore(roots, X509_ASN_ENCODING, der, size,
                                           CERT_STORE_ADD_ALWAYS, NULL));
    CHECK(CertCloseStore(roots, 0));
}
