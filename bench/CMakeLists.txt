find_package(benchmark REQUIRED)
xtape_add_subfolders()
