nccl_diag_module(render diag_topology)

# The page's style and script are compiled in, so that the program is one file.
file(READ page.css PAGE_STYLE)
file(READ page.js PAGE_SCRIPT)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.css page.js)
configure_file(page_assets.hpp.in page_assets.hpp @ONLY)
target_include_directories(diag_render PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
