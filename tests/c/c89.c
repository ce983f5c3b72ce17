/* The header's inline functions, in a C that has no inline, va_copy or vsnprintf. */
#include <synapsys.h>

int main(void) {
    synapsys_run *run = synapsys_run_rehearse("job");
    int length = synapsys_run_printf(run, "%.1f %s\n", 1.5, "short");
    length += synapsys_run_printf(run, "%02000d\n", 7);
    if (synapsys_run_should_stop(run) || synapsys_run_complete(run)) return 1;
    synapsys_run_free(run);
    return length != 10 + 2001;
}
