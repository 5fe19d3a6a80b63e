#include "side.h"
#warning "a warning to pass on"
int side(void) { return SIDE; }
