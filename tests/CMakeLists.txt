find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

foreach(folder IN LISTS CNNBENCH_FOLDERS)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
