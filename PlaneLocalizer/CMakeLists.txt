sonoplane_package(PlaneLocalizer FILES "*" OPTIONS WITH_GENERIC_TESTS)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT PlaneLocalizer.py)
endif()
