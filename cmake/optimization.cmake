# All of the product is compiled at one level. The linker keeps one copy of each template and inline function, from
# any unit, so a less optimized unit could replace a copy that a step runs, depending on the order of linking.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# Packagers choose the type None and pass -O2 or nothing in CXXFLAGS. They still get the speed that is documented.
foreach(type IN LISTS CMAKE_BUILD_TYPE CMAKE_CONFIGURATION_TYPES)
  string(TOUPPER "${type}" type)
  if(NOT type STREQUAL "DEBUG" AND NOT CMAKE_CXX_FLAGS_${type} STREQUAL "-O3 -DNDEBUG")
    string(APPEND CMAKE_CXX_FLAGS_${type} " -O3 -DNDEBUG")
  endif()
endforeach()

string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
if(type STREQUAL "DEBUG")
  message(WARNING "A Debug build is not optimized, so its speeds mean nothing. Use Release or RelWithDebInfo to measure.")
endif()
