set(real_float32 float)
set(real_float64 double)
set(real_bfloat16 float)
set(more_precisions_avx512 bfloat16)

file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS src/kernels/*.cpp)
file(GLOB_RECURSE operation_sources CONFIGURE_DEPENDS src/ops/*.cpp)
file(GLOB engine_sources CONFIGURE_DEPENDS src/graph/*.cpp src/train/*.cpp src/infer/*.cpp
                                           src/api/engine.cpp src/api/finite.cpp)
file(GLOB system_sources CONFIGURE_DEPENDS src/api/api.cpp src/parallel/*.cpp src/platform/*.cpp)

# The table of operations is made from the names of the files in src/ops.
file(GLOB operation_files CONFIGURE_DEPENDS src/ops/*.cpp)
list(TRANSFORM operation_files REPLACE ".*/(.*)[.]cpp" "BRISKNET_OPERATIONS(\\1)\n")
string(JOIN "" operation_lines ${operation_files})
file(CONFIGURE OUTPUT generated/operation_files.inc CONTENT "${operation_lines}")

# Reading Eigen takes longer than compiling most files, so each variant reads it only a few times.
set_source_files_properties(${kernel_sources} PROPERTIES UNITY_GROUP kernels)
set_source_files_properties(${operation_sources} PROPERTIES UNITY_GROUP operations)
set_source_files_properties(${engine_sources} PROPERTIES UNITY_GROUP engine)

# brisknet_<isa> is the whole library for one instruction set. Two of them must never meet in one
# binary, where the linker would merge their inline functions.
foreach(isa IN LISTS every_isa)
  add_library(brisknet_${isa}_settings INTERFACE)
  target_include_directories(brisknet_${isa}_settings INTERFACE include src
                             ${CMAKE_CURRENT_BINARY_DIR}/generated)
  target_link_libraries(brisknet_${isa}_settings INTERFACE Eigen3::Eigen)
  target_compile_options(brisknet_${isa}_settings INTERFACE ${flags_${isa}} ${flags_arithmetic})

  add_library(brisknet_${isa} STATIC EXCLUDE_FROM_ALL ${system_sources})
  target_include_directories(brisknet_${isa} PUBLIC
                             $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  target_compile_features(brisknet_${isa} PUBLIC cxx_std_20)
  target_compile_definitions(
    brisknet_${isa} PRIVATE BRISKNET_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
  target_link_libraries(brisknet_${isa} PRIVATE $<BUILD_INTERFACE:brisknet_${isa}_settings>
                                                Threads::Threads)

  foreach(precision IN ITEMS float32 float64 ${more_precisions_${isa}})
    set(variant ${isa}_${precision})
    add_library(brisknet_${variant} OBJECT EXCLUDE_FROM_ALL ${kernel_sources} ${operation_sources}
                ${engine_sources})
    set_target_properties(brisknet_${variant} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    target_link_libraries(brisknet_${variant} PUBLIC brisknet_${isa}_settings)
    target_compile_definitions(
      brisknet_${variant} PUBLIC BRISKNET_VARIANT=${variant} BRISKNET_PRECISION=${precision}
                                 BRISKNET_REAL=${real_${precision}})
    target_sources(brisknet_${isa} PRIVATE $<TARGET_OBJECTS:brisknet_${variant}>)
  endforeach()
  target_compile_definitions(brisknet_${isa}_float32 PRIVATE BRISKNET_INT8)
endforeach()

if(TARGET brisknet_avx512_bfloat16)
  # Many CPUs with AVX-512 lack these instructions. The compiler emits them only for the intrinsics,
  # which are in this variant's namespace, and the variant is chosen at run time.
  target_compile_options(brisknet_avx512_bfloat16 PRIVATE ${flags_bfloat16})
  target_compile_definitions(brisknet_avx512_bfloat16 PRIVATE BRISKNET_BFLOAT16)
  target_compile_definitions(brisknet_avx512 PRIVATE BRISKNET_HAS_BFLOAT16)
endif()

if(BRISKNET_LOAD)
  # One unit, since reading the JSON library takes longer than compiling these files.
  file(GLOB io_sources CONFIGURE_DEPENDS src/io/*.cpp)
  add_library(brisknet_io OBJECT EXCLUDE_FROM_ALL ${io_sources})
  set_target_properties(brisknet_io PROPERTIES UNITY_BUILD ON)
  target_include_directories(brisknet_io PRIVATE include src)
  target_link_libraries(brisknet_io PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto)
  target_sources(brisknet_${BRISKNET_ISA} PRIVATE $<TARGET_OBJECTS:brisknet_io>)
  target_link_libraries(brisknet_${BRISKNET_ISA} PRIVATE OpenSSL::Crypto)
endif()

add_library(brisknet::brisknet ALIAS brisknet_${BRISKNET_ISA})

if(BRISKNET_TESTS)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
if(BRISKNET_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
