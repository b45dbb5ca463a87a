# add_subdirectory() this folder, and link pacegate::recorder. It needs cargo.
cmake_minimum_required(VERSION 3.20)

option(PACEGATE_OFF "Compile the recorder out" OFF)
set(PACEGATE_CARGO_PROFILE release CACHE STRING "The recorder's cargo profile: release, or dev for a quicker build")
find_program(PACEGATE_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" REQUIRED)
find_package(Threads REQUIRED)

string(REGEX REPLACE "^dev$" "debug" profile_folder "${PACEGATE_CARGO_PROFILE}")
set(library "${CMAKE_CURRENT_BINARY_DIR}/cargo/${profile_folder}/${CMAKE_STATIC_LIBRARY_PREFIX}pacegate_recorder_c${CMAKE_STATIC_LIBRARY_SUFFIX}")

# It runs in every build, since only cargo knows what is stale.
add_custom_target(pacegate_recorder_build
    COMMAND "${PACEGATE_CARGO}" build --locked --quiet --profile "${PACEGATE_CARGO_PROFILE}"
        --manifest-path "${CMAKE_CURRENT_SOURCE_DIR}/Cargo.toml" --target-dir "${CMAKE_CURRENT_BINARY_DIR}/cargo"
        "--features=$<$<BOOL:${PACEGATE_OFF}>:off>"
    BYPRODUCTS "${library}"
    VERBATIM)

add_library(pacegate_recorder INTERFACE)
add_library(pacegate::recorder ALIAS pacegate_recorder)
add_dependencies(pacegate_recorder pacegate_recorder_build)
target_include_directories(pacegate_recorder INTERFACE include)
target_compile_definitions(pacegate_recorder INTERFACE $<$<BOOL:${PACEGATE_OFF}>:PACEGATE_OFF>)
target_link_libraries(pacegate_recorder INTERFACE "${library}" Threads::Threads ${CMAKE_DL_LIBS}
    $<IF:$<PLATFORM_ID:Windows>,ws2_32;userenv;ntdll,m>)
