/* For a platform, or a way of linking, where stdio cannot be captured. */
#include <synapsys.h>

int main(void) {
    if (synapsys_capture_stdio() != SYNAPSYS_ERR_UNSUPPORTED) return 1;
    if (synapsys_run_set_current(synapsys_run_rehearse("job"))) return 2;
    return puts("printed all the same") < 0;
}
