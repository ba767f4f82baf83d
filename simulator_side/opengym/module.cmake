# ns3-gym's C++ interface, on cosimbridge's client.
# `cosim sdk --opengym` writes this file, model/ and lib/.
file(GLOB headers RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} model/*.h)

build_lib(
  LIBNAME opengym
  SOURCE_FILES model/opengym.cc
  HEADER_FILES ${headers}
  LIBRARIES_TO_LINK ${libcore} ${CMAKE_CURRENT_SOURCE_DIR}/lib/libcosimbridge.so
)
