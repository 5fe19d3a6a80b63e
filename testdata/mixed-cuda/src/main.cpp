#include "axpy.h"

#include <cstdio>

int main() { std::printf("%s: %g\n", backend(), axpy(2, 3, 4)); }
