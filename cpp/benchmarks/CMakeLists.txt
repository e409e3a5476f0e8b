add_executable(brisknet_cores cores.cpp)
target_include_directories(brisknet_cores PRIVATE ../src)
target_link_libraries(brisknet_cores PRIVATE brisknet::brisknet)

find_package(benchmark QUIET)
if(NOT benchmark_FOUND)
  message(WARNING "brisknet_benchmarks is left out, since Google Benchmark is not installed")
  return()
endif()

add_executable(brisknet_benchmarks peak.cpp kernels.cpp steps.cpp)
# The kernels are internal, so this is compiled as the float32 variant is.
set(variant brisknet_${BRISKNET_ISA}_float32)
target_compile_definitions(brisknet_benchmarks
                           PRIVATE $<TARGET_PROPERTY:${variant},INTERFACE_COMPILE_DEFINITIONS>)
target_link_libraries(brisknet_benchmarks PRIVATE brisknet::brisknet brisknet_${BRISKNET_ISA}_settings
                                                  benchmark::benchmark_main)
