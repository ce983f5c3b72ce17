# For FetchContent and add_subdirectory: builds the library with Cargo, inside the build tree, and
# gives the same targets as find_package(synapsys).
cmake_minimum_required(VERSION 3.18)

file(STRINGS Cargo.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(synapsys VERSION ${version} LANGUAGES C)
file(STRINGS ffi/abi-version abi)

find_program(SYNAPSYS_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" REQUIRED)
set(SYNAPSYS_CARGO_TARGET_DIR "${CMAKE_CURRENT_BINARY_DIR}/cargo" CACHE PATH "Where Cargo builds")

set(built "${SYNAPSYS_CARGO_TARGET_DIR}/release")
set(shared "${built}/libsynapsys${CMAKE_SHARED_LIBRARY_SUFFIX}")
if(WIN32)
  message(FATAL_ERROR "On Windows, unpack the zip and use find_package(synapsys)")
elseif(APPLE)
  set(soname "libsynapsys.${abi}.dylib")
else()
  set(soname "libsynapsys.so.${abi}")
endif()
set(archive "${CMAKE_CURRENT_BINARY_DIR}/libsynapsys.a")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/* ffi/*)

add_custom_command(
  OUTPUT "${archive}"
  BYPRODUCTS "${shared}"
  COMMAND "${CMAKE_COMMAND}" -E env "CARGO=${SYNAPSYS_CARGO}"
    sh packaging/cargo-build.sh "${SYNAPSYS_CARGO_TARGET_DIR}" --package libsynapsys
  COMMAND sh packaging/seal-archive.sh "${built}/libsynapsys.a" "${archive}"
  DEPENDS ${sources} Cargo.toml Cargo.lock build.rs
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  COMMENT "Building libsynapsys with Cargo"
  USES_TERMINAL VERBATIM)
add_custom_target(synapsys_cargo ALL DEPENDS "${archive}")

include(packaging/targets.cmake)
synapsys_import_targets("${CMAKE_CURRENT_SOURCE_DIR}/include" "${shared}" ${soname}
  "${archive}" GLOBAL)
add_dependencies(synapsys::synapsys synapsys_cargo)
add_dependencies(synapsys::static synapsys_cargo)
