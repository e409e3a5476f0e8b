# A project of its own, which may be copied anywhere. docs/cpp.md tells how to build it.
cmake_minimum_required(VERSION 3.24)
project(predict LANGUAGES CXX)

find_package(brisknet REQUIRED)
add_executable(predict predict.cpp)
target_link_libraries(predict PRIVATE brisknet::brisknet)
