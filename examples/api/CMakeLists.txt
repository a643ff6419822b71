# cmake -S . -B build -DCMAKE_PREFIX_PATH=WHERE_CNNBENCH_IS_INSTALLED && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(own_model LANGUAGES CXX)

find_package(cnnbench 0.1 REQUIRED)

add_executable(own_model own_model.cpp)
target_link_libraries(own_model PRIVATE cnnbench::cnnbench)
target_compile_features(own_model PRIVATE cxx_std_20)  # for {.channels = 64}
