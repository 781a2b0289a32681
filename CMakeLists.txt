cmake_minimum_required(VERSION 3.20...3.28)
project(SonoPlane)

# The addresses are placeholders until the project has a public home: see docs/release-checklist.md.
set(EXTENSION_HOMEPAGE "https://example.org/SlicerSonoPlane")
set(EXTENSION_CONTRIBUTORS "SonoPlane contributors")
set(EXTENSION_DESCRIPTION "Finds standard planes in 3D ultrasound and places calipers on 2D images, on a CPU. For research, not diagnosis. The uterus and fetal-body models are CC BY-NC-SA 4.0, not for commercial use.")
set(EXTENSION_ICONURL "https://example.org/SlicerSonoPlane/Resources/SonoPlane.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/SlicerSonoPlane/docs/images/slicer-planes.png https://example.org/SlicerSonoPlane/docs/images/slicer-biometry.png")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE.txt")
set(EXTENSION_README_FILE "${CMAKE_CURRENT_SOURCE_DIR}/README.md")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Packages every file that the patterns match under the current directory, subpackages and HTML templates included.
# Slicer's macro silently omits unlisted files, so the list is generated.
macro(sonoplane_package name)
  cmake_parse_arguments(_package "" "" "FILES;OPTIONS" ${ARGN})
  file(GLOB_RECURSE _scripts RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS ${_package_FILES})
  list(FILTER _scripts EXCLUDE REGEX "__pycache__|CMakeLists\\.txt$")
  set(_resources ${_scripts})
  list(FILTER _scripts INCLUDE REGEX "\\.py$")
  list(FILTER _resources EXCLUDE REGEX "\\.py$")
  slicerMacroBuildScriptedModule(NAME ${name} SCRIPTS ${_scripts} RESOURCES ${_resources} ${_package_OPTIONS})
endmacro()

sonoplane_package(SonoPlaneEngine FILES "sonoplane/*")
add_subdirectory(Resources)
add_subdirectory(PlaneLocalizer)
add_subdirectory(Biometry)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
