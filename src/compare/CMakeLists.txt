find_package(Boost CONFIG REQUIRED)  # only the headers of Boost.Math

nccl_diag_module(compare diag_report)
target_link_libraries(diag_compare PRIVATE Boost::headers)
