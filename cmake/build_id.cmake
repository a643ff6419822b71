# cmake -DSOURCES=FOLDER -DLIST=FILE -DABI=TEXT -DOUTPUT=FILE -P build_id.cmake
# Defines cnnbench_build_id in OUTPUT, which is rewritten only if it changes. LIST names the files that count, relative
# to SOURCES. Neither git nor the folder's path plays a part, so every copy of the same sources gets the same ID.

cmake_minimum_required(VERSION 3.25)

file(READ "${LIST}" files)
string(STRIP "${files}" files)
set(digests "")
foreach(file IN LISTS files)
  file(SHA256 "${SOURCES}/${file}" digest)
  string(APPEND digests "${digest} ${file}\n")
endforeach()
string(SHA256 sources "${digests}")
string(SHA256 abi "${ABI}")
string(SUBSTRING ${sources} 0 16 sources)
string(SUBSTRING ${abi} 0 8 abi)

file(CONFIGURE OUTPUT "${OUTPUT}" @ONLY CONTENT [[
extern "C" const char cnnbench_build_id[] = "CNNBENCH_BUILD_ID=@sources@-@abi@";
]])
file(TOUCH "${OUTPUT}.stamp")
