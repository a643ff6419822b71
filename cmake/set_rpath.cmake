# cmake -Dfile=FILE -Drpath=RPATH -P set_rpath.cmake
file(RPATH_SET FILE "${file}" NEW_RPATH "${rpath}")
