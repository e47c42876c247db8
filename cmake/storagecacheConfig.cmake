include("${CMAKE_CURRENT_LIST_DIR}/storagecacheTargets.cmake")
