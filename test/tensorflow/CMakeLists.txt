# xtape's side of tools/check-tensorflow.
xtape_add_program(run_graph EXCLUDE_FROM_ALL run_graph.cpp)

add_library(export_row MODULE EXCLUDE_FROM_ALL export_row.cpp)
xtape_target_defaults(export_row)
target_link_libraries(export_row PRIVATE xtape::xtape dlpack::dlpack)
