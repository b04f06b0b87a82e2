# The tests that need a cluster are in scripts/ci/test-kubernetes.
add_test(NAME ImageScripts COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/image-scripts)
set_tests_properties(ImageScripts PROPERTIES LABELS system TIMEOUT 60)
