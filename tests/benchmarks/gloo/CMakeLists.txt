find_package(Gloo REQUIRED)
add_executable(bare_gloo_loop bare_gloo_loop.cpp)
target_link_libraries(bare_gloo_loop PRIVATE gloo Threads::Threads)
