sonoplane_package(SonoPlaneLib FILES "SonoPlaneLib/*")
add_subdirectory(SonoPlaneBatch)
