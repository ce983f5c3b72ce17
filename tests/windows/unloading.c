/* Frees the DLL under a worker, and leaves without a shutdown once a line arrives on stdin. */
#include <synapsys.h>
#include <windows.h>

#define FIND(function) ((__typeof__(&function))(void (*)(void))GetProcAddress(library, #function))

int main(void) {
    HMODULE library = LoadLibraryA("synapsys.dll");
    if (!library || FIND(synapsys_worker_start)(FIND(synapsys_worker_new)(), NULL)) return 1;
    if (!FreeLibrary(library)) return 1;
    getchar();
    return 0;
}
