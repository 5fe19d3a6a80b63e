#include <stdio.h>
int area(void);
int main(void) { printf("%s %d\n", LABEL, area()); }
