// Runs the main function of a library twice, opening it locally and closing it each time.
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments) {
    for (int round = 0; round < 2 && count == 2; round++) {
        void *library = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
        int (*run)(void) = library ? (int (*)(void))dlsym(library, "main") : NULL;
        if (run == NULL) {
            fprintf(stderr, "%s\n", dlerror());
            return 1;
        }
        if (run() != 0 || dlclose(library) != 0) return 1;
    }
    return 0;
}
