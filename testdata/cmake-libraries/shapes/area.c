int side(void);
int area(void) { return side() * side(); }
