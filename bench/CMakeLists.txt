add_executable(roofline roofline.cpp)
target_link_libraries(roofline PRIVATE cnnbench_cli)
cnnbench_set_options(roofline)
