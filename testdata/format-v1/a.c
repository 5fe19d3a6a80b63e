#include <v.h>
