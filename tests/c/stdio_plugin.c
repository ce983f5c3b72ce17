/* A library that prints. */
#include <stdio.h>

void plugin_print(int number) { printf("plugin %d\n", number); }
