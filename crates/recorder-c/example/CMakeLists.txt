cmake_minimum_required(VERSION 3.20)
project(recorded_game C CXX)

add_subdirectory(.. pacegate)
add_executable(recorded_game main.c creatures.cpp)
target_compile_options(recorded_game PRIVATE -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(recorded_game PRIVATE pacegate::recorder)
