find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

set(folders ${CNNBENCH_FOLDERS})
if(CNNBENCH_SANITIZE STREQUAL "thread")
  list(REMOVE_ITEM folders graph models formats report suite api) # they start no thread
endif()
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()
