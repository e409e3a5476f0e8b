# Only pybind11's headers are used. Its CMake tools run Python, which a cross-build cannot.
set(PYBIND11_NOPYTHON ON)
find_package(pybind11 3 CONFIG REQUIRED)

python_add_library(_cpu MODULE WITH_SOABI cpu.cpp ../cpp/src/platform/instruction_sets.cpp)
target_include_directories(_cpu PRIVATE ../cpp/src)
install(TARGETS _cpu DESTINATION brisknet)

# The bindings hold no arithmetic, so one build of them, for the baseline, serves every module.
add_library(bindings OBJECT data.cpp descriptions.cpp network.cpp prediction.cpp training.cpp)
set_target_properties(bindings PROPERTIES UNITY_BUILD ON) # so that pybind11 is read only once
target_include_directories(bindings PUBLIC ../cpp/include)
target_link_libraries(bindings PUBLIC pybind11::headers Python::Module)

foreach(isa IN LISTS BRISKNET_PYTHON_ISAS)
  python_add_library(_core_${isa} MODULE WITH_SOABI module.cpp)
  target_compile_definitions(_core_${isa} PRIVATE BRISKNET_MODULE=_core_${isa})
  target_include_directories(_core_${isa} PRIVATE ../cpp/src)
  target_link_libraries(_core_${isa} PRIVATE bindings brisknet_${isa})
  install(TARGETS _core_${isa} DESTINATION brisknet)
endforeach()
