if(NOT TARGET synapsys::synapsys)
  get_filename_component(_synapsys "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(synapsys::synapsys SHARED IMPORTED)
  set_target_properties(synapsys::synapsys PROPERTIES
    IMPORTED_LOCATION "${_synapsys}/bin/synapsys.dll"
    IMPORTED_IMPLIB "${_synapsys}/lib/synapsys.lib"
    INTERFACE_INCLUDE_DIRECTORIES "${_synapsys}/include")
  if(MINGW)
    set_target_properties(synapsys::synapsys PROPERTIES
      IMPORTED_IMPLIB "${_synapsys}/lib/libsynapsys.dll.a")
  endif()
  unset(_synapsys)
endif()
