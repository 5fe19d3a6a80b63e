#include <assert.h>
#include <stdlib.h>

double sum(const double *values, size_t count) {
  double total = 0;
  assert(values);
  for (size_t i = 0; i < count; ++i) total += values[i];
  return total;
}
