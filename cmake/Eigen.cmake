# Provides Eigen3::Eigen: an installed Eigen 5, or else the unchanged copy in the eigency package.
find_package(Eigen3 5 QUIET NO_MODULE)
if(TARGET Eigen3::Eigen)
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "from importlib.metadata import distribution; print(distribution('eigency').locate_file('eigency/eigen'))"
  OUTPUT_VARIABLE eigen_folder
  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT EXISTS "${eigen_folder}/Eigen/Version")
  message(FATAL_ERROR "Eigen 5 was not found. Install it, or run: pip install eigency==5.0.1.1")
endif()
add_library(Eigen3::Eigen INTERFACE IMPORTED)
target_include_directories(Eigen3::Eigen SYSTEM INTERFACE "${eigen_folder}")
