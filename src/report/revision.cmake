# cmake -DSOURCES=FOLDER -DOUTPUT=FILE [-DREVISION=COMMIT[-modified]] -P revision.cmake
# Defines source_revision() in OUTPUT, which is rewritten only if it changes. OUTPUT.d lists the files whose change
# calls for another look, and OUTPUT.stamp has the time of the last.

cmake_minimum_required(VERSION 3.25)

function(ask_git result)
  execute_process(COMMAND git --no-optional-locks -c core.quotePath=false ${ARGN} WORKING_DIRECTORY "${SOURCES}"
    OUTPUT_VARIABLE output RESULT_VARIABLE status OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(output "")
  endif()
  set(${result} "${output}" PARENT_SCOPE)
endfunction()

# Sets `result` to what follows `start` on a line of the file, which is then watched.
function(read_after result file start)
  set(line "")
  if(EXISTS "${file}" AND NOT IS_DIRECTORY "${file}")
    file(STRINGS "${file}" line REGEX "^${start}" LIMIT_COUNT 1 ENCODING UTF-8)
    string(LENGTH "${start}" skipped)
    if(NOT line STREQUAL "")
      string(SUBSTRING "${line}" ${skipped} -1 line)
    endif()
    set(watched ${watched} "${file}" PARENT_SCOPE)
  endif()
  set(${result} "${line}" PARENT_SCOPE)
endfunction()

# For a machine without git, or whose git refuses a checkout that belongs to another user.
function(read_head)
  read_after(own "${SOURCES}/.git" "gitdir: ")  # a worktree's
  if(own STREQUAL "")
    set(own .git)
  endif()
  cmake_path(ABSOLUTE_PATH own BASE_DIRECTORY "${SOURCES}")
  read_after(common "${own}/commondir" "")
  cmake_path(ABSOLUTE_PATH common BASE_DIRECTORY "${own}" NORMALIZE)
  read_after(commit "${own}/HEAD" "")
  if(commit MATCHES "^ref: (.*)")
    set(branch "${CMAKE_MATCH_1}")
    read_after(commit "${common}/${branch}" "")
    read_after(ignored "${own}/logs/HEAD" "")  # changes when a packed branch moves
    if(commit STREQUAL "" AND EXISTS "${common}/packed-refs")
      list(APPEND watched "${common}/packed-refs")
      file(STRINGS "${common}/packed-refs" lines ENCODING UTF-8)
      foreach(line IN LISTS lines)
        if(line MATCHES "^([0-9a-f]+) (.*)" AND CMAKE_MATCH_2 STREQUAL branch)
          set(commit "${CMAKE_MATCH_1}")
        endif()
      endforeach()
    endif()
  endif()
  set(commit "${commit}" PARENT_SCOPE)
  set(watched ${watched} PARENT_SCOPE)
endfunction()

set(commit "")
set(modified std::nullopt)
set(watched "${CMAKE_CURRENT_LIST_FILE}")
string(REPEAT "[0-9a-f]" 40 digits)
if(REVISION MATCHES "^(${digits}[0-9a-f]*)(-modified)?$")
  set(commit "${CMAKE_MATCH_1}")
  if(CMAKE_MATCH_2)
    set(modified true)
  else()
    set(modified false)
  endif()
elseif(REVISION)
  message(FATAL_ERROR "CNNBENCH_REVISION is '${REVISION}'. Give a whole commit hash, with -modified if it applies.")
elseif(NOT EXISTS "${SOURCES}/.git")
  # `git archive` has filled this in. Asking git might find another project's checkout around the sources.
  read_after(commit "${SOURCES}/src/report/archived_commit.txt" "")
else()
  ask_git(tracked rev-parse --verify HEAD)
  if(NOT tracked)
    read_head()
  endif()
endif()

if(tracked)
  set(commit "${tracked}")
  set(modified false)
  ask_git(changes status --porcelain --untracked-files=normal -- src cmake CMakeLists.txt)
  if(NOT changes STREQUAL "")
    set(modified true)
  endif()
  ask_git(files ls-files --cached --others --exclude-standard -- src cmake CMakeLists.txt)
  ask_git(branch rev-parse --symbolic-full-name HEAD)
  ask_git(records rev-parse --git-path HEAD --git-path logs/HEAD --git-path packed-refs --git-path "${branch}"
    --git-path reftable/tables.list --git-path index)
  string(REPLACE "\n" ";" paths "${files}\n${records}")
  foreach(path IN LISTS paths)
    cmake_path(ABSOLUTE_PATH path BASE_DIRECTORY "${SOURCES}")
    if(EXISTS "${path}" AND NOT IS_DIRECTORY "${path}")
      list(APPEND watched "${path}")
    endif()
  endforeach()
endif()

if(NOT commit MATCHES "^${digits}[0-9a-f]*$")
  set(commit "")
endif()

file(CONFIGURE OUTPUT "${OUTPUT}" @ONLY CONTENT [[
#include "report/version.h"

cnnbench::report::Revision cnnbench::report::source_revision() { return {.commit = "@commit@", .modified = @modified@}; }
]])

list(PREPEND watched "${OUTPUT}.stamp:")
list(TRANSFORM watched REPLACE "([ #])" "\\\\\\1")
list(TRANSFORM watched REPLACE "[$]" "$$")
list(JOIN watched " " rule)
file(WRITE "${OUTPUT}.d" "${rule}\n")
file(TOUCH "${OUTPUT}.stamp")
