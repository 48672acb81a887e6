cmake_minimum_required(VERSION 3.22)
project(convolution LANGUAGES CXX)

find_package(kernfold REQUIRED)
add_executable(convolution convolution.cpp)
target_link_libraries(convolution PRIVATE kernfold::kernfold)
