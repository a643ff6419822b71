find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

foreach(folder IN LISTS CNNBENCH_FOLDERS)
  add_subdirectory(${folder})
endforeach()
