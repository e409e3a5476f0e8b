# The instruction sets of the processor that is compiled for, and each compiler's options.

# The compiler is asked, because CMAKE_SYSTEM_PROCESSOR names the host when a Mac builds for the
# other kind of Mac, or Windows on Arm for an x86-64 Python.
list(LENGTH CMAKE_OSX_ARCHITECTURES architectures)
if(architectures GREATER 1)
  message(FATAL_ERROR "Build for one architecture at a time: set ARCHFLAGS to \"-arch arm64\" or "
                      "\"-arch x86_64\".")
endif()
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__aarch64__ "" BRISKNET_FOR_ARM)
if(BRISKNET_FOR_ARM)
  set(every_isa neon)
  set(usual_isa neon)
else()
  set(every_isa baseline avx2 avx512)
  set(usual_isa avx2)
endif()

# flags_arithmetic lets only explicit multiply-adds be fused, so that a result cannot depend on how
# its loop was compiled.
if(MSVC) # clang-cl too
  # Indices and numbers convert freely in the kernels, which /W3 would report. getenv is standard.
  add_compile_options(/W3 /wd4244 /wd4267 /wd4305 /bigobj /utf-8 /permissive- /Zc:__cplusplus)
  add_compile_definitions(_CRT_SECURE_NO_WARNINGS)
  # Otherwise a mutex crashes if the process has loaded an older C++ runtime than the compiler's.
  add_compile_definitions(_DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR)
  set(flags_avx2 /arch:AVX2)
  set(flags_avx512 /arch:AVX512)
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    set(flags_arithmetic /clang:-ffp-contract=off /clang:-fno-math-errno)
    set(flags_bfloat16 /clang:-mavx512bf16)
  elseif(MSVC_VERSION LESS 1930) # whose /fp:precise still fuses
    message(FATAL_ERROR "brisknet needs Visual Studio 2022 or later.")
  else()
    set(flags_arithmetic /fp:precise)
    add_compile_options(/MP) # or Visual Studio compiles one file at a time
  endif()
else()
  add_compile_options(-Wall -Wextra -Wshadow)
  # Each set turns the wider ones off, so that it stays what its name says under -march=native.
  set(flags_baseline -mno-avx)
  set(flags_avx2 -mavx2 -mfma -mno-avx512f)
  set(flags_avx512 -mavx2 -mfma -mavx512f -mavx512dq -mavx512bw -mavx512vl)
  set(flags_bfloat16 -mavx512bf16)
  set(flags_arithmetic -ffp-contract=off -fno-math-errno)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC would copy small views as vectors just after writing them as scalars, which stalls.
  list(APPEND flags_arithmetic -fno-tree-slp-vectorize --param=sra-max-scalarization-size-Ospeed=160)
  # A vector type loses may_alias as a template's argument, which Eigen's own use accepts too.
  list(APPEND flags_arithmetic -Wno-ignored-attributes)
endif()
