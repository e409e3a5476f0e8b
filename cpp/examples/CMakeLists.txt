add_executable(spirals spirals.cpp)
target_link_libraries(spirals PRIVATE brisknet::brisknet)
add_test(NAME example COMMAND spirals)
set_tests_properties(example PROPERTIES PASS_REGULAR_EXPRESSION "accuracy (9[5-9]|100)")
