# A CMake toolchain for another system: Zig's Clang and libc++, with that system's headers.
# The environment gives ZIG, the program, and ZIG_TARGET, such as aarch64-macos.
set(ZIG $ENV{ZIG} CACHE FILEPATH "")
set(ZIG_TARGET $ENV{ZIG_TARGET} CACHE STRING "")

string(REGEX MATCH "^[^-]+" CMAKE_SYSTEM_PROCESSOR ${ZIG_TARGET})
if(ZIG_TARGET MATCHES windows)
  set(CMAKE_SYSTEM_NAME Windows)
  set(CMAKE_RC_COMPILER ${ZIG}) # must be named, and is never needed
elseif(ZIG_TARGET MATCHES macos)
  set(CMAKE_SYSTEM_NAME Darwin)
  set(CMAKE_INSTALL_NAME_TOOL true) # likewise
  # Zig crashes on CMake's -bundle and -Xlinker. Python loads a plain shared library just as well.
  set(CMAKE_CXX_CREATE_SHARED_MODULE "<CMAKE_CXX_COMPILER> <LANGUAGE_COMPILE_FLAGS> -shared \
-Wl,-undefined,dynamic_lookup -o <TARGET> <OBJECTS> <LINK_LIBRARIES>")
else()
  set(CMAKE_SYSTEM_NAME Linux)
endif()

if(NOT CMAKE_CXX_COMPILER)
  set(CMAKE_CXX_COMPILER ${ZIG} c++)
endif()
set(CMAKE_CXX_COMPILER_TARGET ${ZIG_TARGET})
set(CMAKE_AR ${ZIG} CACHE FILEPATH "")
set(CMAKE_USER_MAKE_RULES_OVERRIDE ${CMAKE_CURRENT_LIST_FILE}) # so that these outlast the defaults
set(CMAKE_CXX_ARCHIVE_CREATE "<CMAKE_AR> ar qcs <TARGET> <OBJECTS>")
set(CMAKE_CXX_ARCHIVE_FINISH "")
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
# Linking CMake's probes would build libc++ once more, without optimisation.
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
