# A project of its own, which uses an installed moebench:
#
#   cmake -S apps/examples -B example -DCMAKE_PREFIX_PATH=PREFIX && cmake --build example
#   mpirun -np 4 example/moe_layer
cmake_minimum_required(VERSION 3.22)
project(moebench_examples LANGUAGES CXX)

find_package(moebench REQUIRED)
add_executable(moe_layer moe_layer.cpp)
target_link_libraries(moe_layer PRIVATE moebench::comm)
