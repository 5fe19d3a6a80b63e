#include <cstring>
#include <initializer_list>

int letters(std::initializer_list<const char *> words) {
  int count = 0;
  for (const char *word : words) count += std::strlen(word); // draws -Wconversion on purpose
  return count;
}
