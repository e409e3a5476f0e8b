find_package(pybind11 3 CONFIG REQUIRED)

python_add_library(_cpu MODULE WITH_SOABI cpu.cpp)
install(TARGETS _cpu DESTINATION brisknet)

# The bindings hold no arithmetic, so one build of them, for the baseline, serves every module.
add_library(bindings OBJECT data.cpp descriptions.cpp network.cpp)
target_include_directories(bindings PRIVATE ../cpp/include)
target_link_libraries(bindings PRIVATE pybind11::module)

foreach(isa IN LISTS BRISKNET_PYTHON_ISAS)
  pybind11_add_module(_core_${isa} NO_EXTRAS module.cpp $<TARGET_OBJECTS:bindings>)
  target_compile_definitions(_core_${isa} PRIVATE BRISKNET_MODULE=_core_${isa})
  target_link_libraries(_core_${isa} PRIVATE brisknet_${isa})
  install(TARGETS _core_${isa} DESTINATION brisknet)
endforeach()
