cmake_minimum_required(VERSION 3.16)
project(InProcess LANGUAGES C)

find_package(Tenon 0.1 REQUIRED)
add_executable(in_process main.c)
target_link_libraries(in_process PRIVATE Tenon::tenon)
