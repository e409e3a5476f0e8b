find_package(benchmark REQUIRED)

add_executable(brisknet_benchmarks peak.cpp kernels.cpp steps.cpp)
# The kernels are internal, so this is compiled as the float32 variant is.
set(variant brisknet_${BRISKNET_ISA}_float32)
target_compile_definitions(brisknet_benchmarks
                           PRIVATE $<TARGET_PROPERTY:${variant},INTERFACE_COMPILE_DEFINITIONS>)
target_link_libraries(brisknet_benchmarks PRIVATE brisknet::brisknet brisknet_${BRISKNET_ISA}_settings
                                                  benchmark::benchmark_main)
