add_executable(app main.c)
target_compile_definitions(app PRIVATE [[LABEL="area: $5 & more"]])
target_link_libraries(app shapes)
