sonoplane_package(Biometry FILES "*" OPTIONS WITH_GENERIC_TESTS)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT Biometry.py)
endif()
