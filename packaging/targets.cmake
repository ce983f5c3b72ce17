# Declares synapsys::synapsys (shared) and synapsys::static, for an installed library or one that
# is built in place. Further arguments go to add_library.
function(synapsys_import_targets include_dir shared_library soname static_library)
  set(system_libraries -pthread ${CMAKE_DL_LIBS} m)
  if(APPLE)
    set(soname "@rpath/${soname}")
    set(system_libraries "-framework Security" "-framework CoreFoundation")
  endif()

  add_library(synapsys::synapsys SHARED IMPORTED ${ARGN})
  set_target_properties(synapsys::synapsys PROPERTIES
    IMPORTED_LOCATION "${shared_library}"
    IMPORTED_SONAME "${soname}"
    INTERFACE_INCLUDE_DIRECTORIES "${include_dir}")

  add_library(synapsys::static STATIC IMPORTED ${ARGN})
  set_target_properties(synapsys::static PROPERTIES
    IMPORTED_LOCATION "${static_library}"
    INTERFACE_INCLUDE_DIRECTORIES "${include_dir}"
    INTERFACE_LINK_LIBRARIES "${system_libraries}")
endfunction()
