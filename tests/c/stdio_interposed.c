/* Calls what stdio_interposer.c replaces, and prints to stderr what its run got. */
#include <synapsys.h>

void warn(long number);

int main(void) {
    char text[256];
    synapsys_run *run = synapsys_run_rehearse("job");
    if (synapsys_capture_stdio() || synapsys_run_set_current(run)) return 1;
    /* Without PIE, this makes the program's own stub the address of `puts`. */
    int (*volatile put)(const char *) = puts;
    printf("%d\n", 1);
    put("2");
    warn(3);
    synapsys_run_rehearsal_output(run, text, sizeof text);
    return fputs(text, stderr) < 0;
}
