add_library(shapes SHARED area.c)
target_link_libraries(shapes PRIVATE side)
set_target_properties(shapes PROPERTIES VERSION 1.2 SOVERSION 1 BUILD_RPATH "$ORIGIN")
