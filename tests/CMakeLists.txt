find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# Only a hang takes that long. Under a sanitizer, kernels are tens of times slower.
set(CNNBENCH_TEST_SECONDS 300)
if(CNNBENCH_SANITIZE)
  set(CNNBENCH_TEST_SECONDS 3600)
endif()

set(folders ${CNNBENCH_FOLDERS})
if(CNNBENCH_SANITIZE STREQUAL "thread")
  list(REMOVE_ITEM folders graph models formats report results suite api) # they start no thread
endif()
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()
