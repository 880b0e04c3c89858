# Only kernels/metal, and a program that prints the metallib that it embedded.
cmake_minimum_required(VERSION 3.22)
project(offline LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
include(../../../../cmake/Layers.cmake)
add_subdirectory(../../../../kernels/metal kernels)
file(CONFIGURE OUTPUT print.cpp CONTENT [[
#include <cstdio>
#include "kernels/metal/embedded.hpp"
int main() {
  for (const char byte : moebench::shader::metallib()) std::putchar(byte);
}
]])
add_executable(print print.cpp)
target_link_libraries(print PRIVATE moebench_kernels_metal)
