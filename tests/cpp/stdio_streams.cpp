// C++'s standard streams write through stdio. This prints to stderr what its run got.
#include <iostream>
#include <synapsys.h>

int main() {
    char text[256];
    synapsys_run *run = synapsys_run_rehearse("job");
    if (synapsys_capture_stdio() || synapsys_run_set_current(run)) return 1;
    std::cout << "cout " << 1 << ' ' << 2.5 << std::endl;
    std::cerr << "cerr\n";
    std::clog << "clog" << std::endl;
    synapsys_run_rehearsal_output(run, text, sizeof text);
    synapsys_run_free(run);
    std::cerr << "got:\n" << text;
}
