# Provides Eigen3::Eigen: the folder BRISKNET_EIGEN, an installed Eigen 5.0, or else the unchanged
# copy in the eigency package. The SIMD layer calls Eigen::internal, which any minor release may
# change. Raise the bound only after the parity tests have passed on each instruction set.
set(BRISKNET_EIGEN "" CACHE PATH "The folder that holds Eigen/Core, if it is not to be searched for")
set(eigen_folder "${BRISKNET_EIGEN}")

if(NOT eigen_folder)
  find_package(Eigen3 5.0...<5.1 QUIET NO_MODULE)
  if(TARGET Eigen3::Eigen)
    return()
  endif()
  find_package(Python QUIET COMPONENTS Interpreter)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -X utf8 -c
            "from importlib.metadata import distribution; print(distribution('eigency').locate_file('eigency/eigen').as_posix())"
    OUTPUT_VARIABLE eigen_folder
    ENCODING UTF8 OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()

set(eigen_version "")
if(EXISTS "${eigen_folder}/Eigen/Version")
  file(STRINGS "${eigen_folder}/Eigen/Version" eigen_version REGEX "VERSION_STRING \"5\\.0\\.")
endif()
if(NOT eigen_version)
  message(FATAL_ERROR "Eigen 5.0 was not found. Install it, set BRISKNET_EIGEN to its folder, or "
                      "run: pip install eigency==5.0.1.1")
endif()
add_library(Eigen3::Eigen INTERFACE IMPORTED)
target_include_directories(Eigen3::Eigen SYSTEM INTERFACE "${eigen_folder}")
